// Nested tuples of integers: shapes, strides and coordinates.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "estoc/config.hpp"

namespace estoc {

/// In a coordinate, stands for all of a mode: see `slice`. Its text form is `_`.
inline constexpr std::int64_t whole = INT64_MIN;

/// An integer, or a list of tuples: `8`, `{8}`, `{4, {2, 3}}`.
/// It is stored as it is written, as a row of integers (the leaves) and the brackets round each. That needs neither
/// recursion nor allocation, so a tuple can be a template argument.
struct Tuple {
  static constexpr int max_leaves = 32;
  static constexpr int max_depth = 16;

  int leaf_count = 0;
  /// Set when a part was empty, or there was no room for it. Whatever takes such a tuple refuses it.
  bool is_malformed = false;
  std::int64_t leaves[max_leaves] = {};
  std::uint8_t opens[max_leaves] = {};   ///< Brackets that open before each leaf.
  std::uint8_t closes[max_leaves] = {};  ///< Brackets that close after it.

  Tuple() = default;

  template <class Integer,
            class = std::enable_if_t<std::is_convertible_v<Integer, std::int64_t> &&
                                     !std::is_floating_point_v<Integer> && !std::is_same_v<Integer, bool>>>
  ESTOC_PORTABLE constexpr Tuple(Integer value) {  // NOLINT(google-explicit-constructor): braces nest through it.
    push(static_cast<std::int64_t>(value));
  }

  ESTOC_PORTABLE constexpr Tuple(std::initializer_list<Tuple> modes) {
    for (const Tuple& mode : modes) push(mode);
    enclose(0);
  }

  /// Not for direct use. nvcc hands a template argument such as `row_major(4, 8)` to the host compiler as a list of the
  /// members' values, in which the bool marks it as no list of modes.
  ESTOC_PORTABLE constexpr Tuple(int count, bool malformed, const std::int64_t (&values)[max_leaves],
                                 const std::uint8_t (&before)[max_leaves], const std::uint8_t (&after)[max_leaves])
      : leaf_count(count), is_malformed(malformed) {
    for (int leaf = 0; leaf < max_leaves; ++leaf) {
      leaves[leaf] = values[leaf];
      opens[leaf] = before[leaf];
      closes[leaf] = after[leaf];
    }
  }

  [[nodiscard]] ESTOC_PORTABLE constexpr bool is_integer() const { return leaf_count == 1 && opens[0] == 0; }

  /// The number of top-level modes; an integer is one.
  [[nodiscard]] ESTOC_PORTABLE constexpr int rank() const {
    int modes = 0;
    for (int leaf = 0; leaf < leaf_count; leaf = end_of_mode(leaf)) ++modes;
    return modes;
  }

  /// The most brackets round any leaf.
  [[nodiscard]] ESTOC_PORTABLE constexpr int depth() const {
    int deepest = 0;
    for (int leaf = 0, level = 0; leaf < leaf_count; level -= closes[leaf++]) {
      level += opens[leaf];
      if (level > deepest) deepest = level;
    }
    return deepest;
  }

  /// One past the last leaf of the top-level mode that starts at leaf `first`.
  [[nodiscard]] ESTOC_PORTABLE constexpr int end_of_mode(int first) const {
    int level = opens[first] - closes[first] - (first == 0 ? 1 : 0);
    int end = first + 1;
    for (; level > 0; ++end) level += opens[end] - closes[end];
    return end;
  }

  /// Appends a leaf. Until `enclose(0)`, a tuple of several parts lacks its outer brackets.
  ESTOC_PORTABLE constexpr void push(std::int64_t value) {
    if (leaf_count < max_leaves) {
      leaves[leaf_count++] = value;
    } else {
      is_malformed = true;
    }
  }

  ESTOC_PORTABLE constexpr void push(const Tuple& part) {
    is_malformed = is_malformed || part.is_malformed || part.leaf_count == 0;
    push_part(part, 0, part.leaf_count, 0);
  }

  /// Appends the top-level mode of `other` that starts at leaf `first`.
  ESTOC_PORTABLE constexpr void push_mode(const Tuple& other, int first) {
    push_part(other, first, other.end_of_mode(first), first == 0 && !other.is_integer() ? 1 : 0);
  }

  /// Appends the part of `other` at leaves [first, end). Of the brackets before it, `outer_opens` are not its own.
  ESTOC_PORTABLE constexpr void push_part(const Tuple& other, int first, int end, int outer_opens) {
    is_malformed = is_malformed || leaf_count + end - first > max_leaves;
    if (is_malformed) return;
    int level = 0;
    for (int leaf = first; leaf < end; ++leaf, ++leaf_count) {
      leaves[leaf_count] = other.leaves[leaf];
      opens[leaf_count] = static_cast<std::uint8_t>(other.opens[leaf] - (leaf == first ? outer_opens : 0));
      level += opens[leaf_count];
      closes[leaf_count] = level < other.closes[leaf] ? static_cast<std::uint8_t>(level) : other.closes[leaf];
      level -= closes[leaf_count];
    }
  }

  /// Puts brackets round the leaves from `first` on.
  ESTOC_PORTABLE constexpr void enclose(int first) {
    is_malformed =
        is_malformed || first >= leaf_count || opens[first] > max_depth || closes[leaf_count - 1] > max_depth;
    if (is_malformed) return;
    ++opens[first];
    ++closes[leaf_count - 1];
  }

  [[nodiscard]] ESTOC_PORTABLE constexpr bool is_nested_like(const Tuple& other) const {
    bool same = leaf_count == other.leaf_count;
    for (int leaf = 0; same && leaf < leaf_count; ++leaf) {
      same = opens[leaf] == other.opens[leaf] && closes[leaf] == other.closes[leaf];
    }
    return same;
  }

  ESTOC_PORTABLE constexpr bool operator==(const Tuple& other) const {
    bool same = is_nested_like(other);
    for (int leaf = 0; same && leaf < leaf_count; ++leaf) same = leaves[leaf] == other.leaves[leaf];
    return same;
  }
};

}  // namespace estoc

// Seeded random layouts, and the definitions that the algebra is checked against.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "estoc/layout/text.hpp"

namespace estoc::test {

using Offsets = std::vector<std::int64_t>;

/// The definition of a layout's value, written apart from the library's.
inline std::int64_t offset_by_definition(const Layout& layout, std::int64_t index) {
  std::int64_t offset = 0;
  for (int leaf = 0; leaf < layout.shape.leaf_count; ++leaf) {
    const bool is_last = leaf + 1 == layout.shape.leaf_count;
    offset += (is_last ? index : index % layout.shape.leaves[leaf]) * layout.stride.leaves[leaf];
    index /= layout.shape.leaves[leaf];
  }
  return offset;
}

inline Offsets offsets_of(const Layout& layout) {
  Offsets offsets;
  for (std::int64_t index = 0; index < size(layout); ++index) offsets.push_back(offset_by_definition(layout, index));
  return offsets;
}

inline Offsets mode_sizes(const Layout& layout) {
  Offsets sizes;
  for (int mode = 0; mode < layout.rank(); ++mode) sizes.push_back(size(layout.mode(mode)));
  return sizes;
}

/// The result of `operation`, or nothing if it refuses.
template <class Operation>
std::optional<Layout> attempt(Operation operation) {
  try {
    return operation();
  } catch (const Error&) {
    return std::nullopt;
  }
}

class RandomLayouts {
 public:
  explicit RandomLayouts(unsigned seed) : engine_(seed) {}

  /// From 0 to `count` - 1, the same with every standard library.
  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(engine_() % static_cast<unsigned>(count)); }

  /// Strides with no pattern, so that modes overlap, repeat and leave gaps.
  Layout arbitrary(std::int64_t max_size) {
    const Tuple extents = shape(max_size);
    Tuple strides = extents;
    for (int leaf = 0; leaf < strides.leaf_count; ++leaf) strides.leaves[leaf] = below(2) == 0 ? below(5) : below(25);
    return {extents, strides};
  }

  /// The leaves are laid one after another in a random order, with whole gaps between them if `has_gaps`.
  Layout stacked(std::int64_t max_size, bool has_gaps) {
    const Tuple extents = shape(max_size);
    std::vector<int> order;
    for (int leaf = 0; leaf < extents.leaf_count; ++leaf) order.insert(order.begin() + below(leaf + 1), leaf);
    Tuple strides = extents;
    std::int64_t span = 1;
    for (const int leaf : order) {
      strides.leaves[leaf] = span * (has_gaps && below(3) == 0 ? 2 + below(2) : 1);
      span = strides.leaves[leaf] * extents.leaves[leaf];
    }
    return {extents, strides};
  }

  Layout any(std::int64_t max_size) { return below(2) == 0 ? arbitrary(max_size) : stacked(max_size, true); }

 private:
  Tuple shape(std::int64_t max_size) {
    while (true) {
      const Tuple extents = part(0);
      if (size(column_major(extents)) <= max_size) return extents;
    }
  }

  Tuple part(int depth) {
    constexpr int extents[] = {1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 8, 12};
    if (depth == 2 || below(6) < 1 + 3 * depth) return extents[below(std::size(extents))];
    Tuple modes;
    for (auto count = 1 + below(3); count > 0; --count) modes.push(part(depth + 1));
    modes.enclose(0);
    return modes;
  }

  std::mt19937 engine_;
};

}  // namespace estoc::test

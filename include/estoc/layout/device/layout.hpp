// The layout: a function from coordinates to offsets, held as a value.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/layout/device/rules.hpp"
#include "estoc/layout/device/tuple.hpp"

namespace estoc {

/// A shape and a stride, nested alike: `Layout{8, 2}`, `Layout{{4, {2, 3}}, {2, {1, 8}}}`.
/// An index is split into digits over the leaves of the shape, leftmost fastest, and the offset is the sum of each
/// digit times its stride. Past the size, the last leaf takes all that remains of the index.
///
/// Extents are positive, strides are not negative, and the size and cosize fit in 63 bits. The members are public so
/// that a layout can be a template argument: read them, but make a new layout to change one.
struct Layout {
  Tuple shape = 1;
  Tuple stride = 0;

  Layout() = default;
  ESTOC_PORTABLE constexpr Layout(const Tuple& extents, const Tuple& strides);

  /// The number of top-level modes.
  [[nodiscard]] ESTOC_PORTABLE constexpr int rank() const { return shape.rank(); }
  [[nodiscard]] ESTOC_PORTABLE constexpr Layout mode(std::int64_t number) const;

  /// The offset of one index, or of a coordinate that follows the shape as deep as it likes: `l({1, {0, 2}})`.
  /// In a kernel, evaluate a constant layout with `at`.
  ESTOC_PORTABLE constexpr std::int64_t operator()(const Tuple& coordinate) const;

  /// The offset of one index per top-level mode.
  template <class... Rest>
  ESTOC_PORTABLE constexpr std::int64_t operator()(const Tuple& first, const Tuple& second, const Rest&... rest) const {
    return (*this)(Tuple{first, second, Tuple(rest)...});
  }

  /// Compares shapes and strides as written. Two layouts are the same function if they coalesce to equal layouts.
  ESTOC_PORTABLE constexpr bool operator==(const Layout& other) const {
    return shape == other.shape && stride == other.stride;
  }
};

/// The number of coordinates.
ESTOC_PORTABLE constexpr std::int64_t size(const Layout& layout) {
  std::int64_t product = 1;
  for (int leaf = 0; leaf < layout.shape.leaf_count; ++leaf) product *= layout.shape.leaves[leaf];
  return product;
}

/// The largest offset, plus 1.
ESTOC_PORTABLE constexpr std::int64_t cosize(const Layout& layout) {
  std::int64_t end = 1;
  for (int leaf = 0; leaf < layout.shape.leaf_count; ++leaf) {
    end += (layout.shape.leaves[leaf] - 1) * layout.stride.leaves[leaf];
  }
  return end;
}

namespace detail {

ESTOC_PORTABLE constexpr RuleArgument quote(const Layout& layout) {
  return {RuleArgument::Kind::layout, 0, &layout.shape, &layout.stride};
}

ESTOC_PORTABLE constexpr void validate(const Tuple& shape, const Tuple& stride, Verdict& verdict) {
  if (!verdict.accepts(shape)) return;
  verdict.require(!stride.is_malformed && shape.is_nested_like(stride), rule::shape_and_stride_must_be_nested_alike);
  std::int64_t count = 1;
  std::int64_t end = 1;
  for (int leaf = 0; leaf < shape.leaf_count && !verdict.failed; ++leaf) {
    if (!verdict.require(shape.leaves[leaf] > 0, rule::extents_must_be_positive)) return;
    if (!verdict.require(stride.leaves[leaf] >= 0, rule::strides_must_not_be_negative)) return;
    count = verdict.product(count, shape.leaves[leaf]);
    end = verdict.sum(end, verdict.product(shape.leaves[leaf] - 1, stride.leaves[leaf]));
  }
}

/// A layout under construction, from left to right.
class Draft {
 public:
  ESTOC_PORTABLE constexpr Draft() {
    layout_.shape.leaf_count = layout_.stride.leaf_count = 0;
    layout_.shape.leaves[0] = 0;
  }

  [[nodiscard]] ESTOC_PORTABLE constexpr int leaf_count() const { return layout_.shape.leaf_count; }

  ESTOC_PORTABLE constexpr void add_leaf(std::int64_t extent, std::int64_t stride) {
    layout_.shape.push(extent);
    layout_.stride.push(stride);
  }

  /// Adds a leaf, or lengthens the one before it if this carries on where that stops. Only leaves from `first` on may
  /// be lengthened.
  ESTOC_PORTABLE constexpr void merge_leaf(std::int64_t extent, std::int64_t stride, int first = 0) {
    if (const int last = leaf_count() - 1; last >= first) {
      std::int64_t& last_extent = layout_.shape.leaves[last];
      if (stride % last_extent == 0 && stride / last_extent == layout_.stride.leaves[last] &&
          extent <= INT64_MAX / last_extent) {
        last_extent *= extent;
        return;
      }
    }
    add_leaf(extent, stride);
  }

  /// See Tuple::push_part.
  ESTOC_PORTABLE constexpr void add_part(const Layout& layout, int first, int end, int outer_opens) {
    layout_.shape.push_part(layout.shape, first, end, outer_opens);
    layout_.stride.push_part(layout.stride, first, end, outer_opens);
  }

  ESTOC_PORTABLE constexpr void add(const Layout& layout) { add_part(layout, 0, layout.shape.leaf_count, 0); }

  /// Adds one top-level mode of a layout; past its rank, `1:0`.
  ESTOC_PORTABLE constexpr void add_mode(const Layout& layout, std::int64_t number) {
    int first = 0;
    for (; number > 0 && first < layout.shape.leaf_count; --number) first = layout.shape.end_of_mode(first);
    if (first < layout.shape.leaf_count) {
      layout_.shape.push_mode(layout.shape, first);
      layout_.stride.push_mode(layout.stride, first);
    } else {
      add_leaf(1, 0);
    }
  }

  /// Makes one mode of everything from leaf `first` on.
  ESTOC_PORTABLE constexpr void enclose(int first) {
    layout_.shape.enclose(first);
    layout_.stride.enclose(first);
  }

  /// Makes one mode of the plain leaves from `first` on: `1:0` if there are none, and no brackets round just one.
  ESTOC_PORTABLE constexpr void enclose_leaves(int first) {
    if (leaf_count() == first) add_leaf(1, 0);
    if (leaf_count() > first + 1) enclose(first);
  }

  /// The one mode that was added; `1:0` once a rule is broken.
  ESTOC_PORTABLE constexpr Layout finish(Verdict& verdict) const {
    validate(layout_.shape, layout_.stride, verdict);
    if (verdict.failed) return {};
    return layout_;
  }

  /// The layout whose top-level modes are all that were added.
  ESTOC_PORTABLE constexpr Layout finish_modes(Verdict& verdict) {
    enclose(0);
    return finish(verdict);
  }

  /// The flat layout of the leaves that were added.
  ESTOC_PORTABLE constexpr Layout finish_leaves(Verdict& verdict) {
    enclose_leaves(0);
    return finish(verdict);
  }

 private:
  Layout layout_;
};

ESTOC_PORTABLE constexpr Layout mode_or_unit(const Layout& layout, std::int64_t number, Verdict& verdict) {
  Draft draft;
  draft.add_mode(layout, number);
  return draft.finish(verdict);
}

/// The offset of `index` within leaves [first, end).
ESTOC_PORTABLE constexpr std::int64_t offset_of_index(const Layout& layout, int first, int end, std::int64_t index,
                                                      Verdict& verdict) {
  std::int64_t offset = 0;
  for (int leaf = first; leaf < end - 1; ++leaf) {
    offset += index % layout.shape.leaves[leaf] * layout.stride.leaves[leaf];
    index /= layout.shape.leaves[leaf];
  }
  return verdict.sum(offset, verdict.product(index, layout.stride.leaves[end - 1]));
}

/// The offset of a coordinate. Modes where it says `whole` are added to `kept`, if there is one.
ESTOC_PORTABLE constexpr std::int64_t offset_of_coordinate(const Layout& layout, const Tuple& coordinate, Draft* kept,
                                                           Verdict& verdict) {
  if (!verdict.accepts(coordinate)) return 0;
  const Tuple& shape = layout.shape;
  // A bare integer shape is one mode, so it takes (i) as well as i.
  const bool is_single = shape.is_integer() && coordinate.leaf_count == 1 && coordinate.opens[0] == 1;
  std::int64_t offset = 0;
  for (int item = 0, first = 0, end = 0; item < coordinate.leaf_count; ++item, first = end) {
    // The item stands for the leaves up to where the brackets that only the shape opens are closed again.
    int level = shape.opens[first] - coordinate.opens[item];
    const bool opens_match = level >= 0;
    level -= shape.closes[first];
    for (end = first + 1; level > 0; ++end) level += shape.opens[end] - shape.closes[end];
    const bool matches = is_single || (opens_match && -level == coordinate.closes[item]);
    if (!verdict.require(matches, rule::a_coordinate_must_be_nested_like_the_shape)) return 0;

    const std::int64_t index = coordinate.leaves[item];
    if (index == whole) {
      if (!verdict.require(kept != nullptr, rule::only_a_slice_may_keep_a_whole_mode)) return 0;
      kept->add_part(layout, first, end, is_single ? 0 : coordinate.opens[item]);
    } else if (verdict.require(index >= 0, rule::an_index_must_not_be_negative)) {
      offset = verdict.sum(offset, offset_of_index(layout, first, end, index, verdict));
    }
  }
  return offset;
}

/// The layout of `shape` with no gaps, in which the first leaf or the last is the fastest.
ESTOC_PORTABLE constexpr Layout compact(const Tuple& shape, bool first_is_fastest, Verdict& verdict) {
  Layout layout;
  layout.shape = layout.stride = shape;
  std::int64_t stride = 1;
  for (int step = 0; step < shape.leaf_count; ++step) {
    const int leaf = first_is_fastest ? step : shape.leaf_count - 1 - step;
    layout.stride.leaves[leaf] = stride;
    if (shape.leaves[leaf] > 0) stride = verdict.product(stride, shape.leaves[leaf]);
  }
  validate(layout.shape, layout.stride, verdict);
  return layout;
}

}  // namespace detail

ESTOC_PORTABLE constexpr Layout::Layout(const Tuple& extents, const Tuple& strides) : shape(extents), stride(strides) {
  detail::Verdict verdict;
  detail::validate(shape, stride, verdict);
  if (verdict.failed) verdict.broken({"Layout", {detail::quote(extents), detail::quote(strides)}});
}

ESTOC_PORTABLE constexpr Layout Layout::mode(std::int64_t number) const {
  if (number < 0 || number >= rank()) {
    detail::rule::mode_numbers_must_lie_within_the_rank({"mode", {detail::quote(*this), detail::quote(number)}});
  }
  detail::Verdict verdict;
  return detail::mode_or_unit(*this, number, verdict);
}

ESTOC_PORTABLE constexpr std::int64_t Layout::operator()(const Tuple& coordinate) const {
  detail::Verdict verdict;
  const std::int64_t offset = detail::offset_of_coordinate(*this, coordinate, nullptr, verdict);
  if (verdict.failed) verdict.broken({"at", {detail::quote(*this), detail::quote(coordinate)}});
  return offset;
}

/// The layout of `shape` with no gaps and the first leaf fastest.
ESTOC_PORTABLE constexpr Layout column_major(const Tuple& shape) {
  detail::Verdict verdict;
  const Layout layout = detail::compact(shape, true, verdict);
  if (verdict.failed) verdict.broken({"column_major", {detail::quote(shape)}});
  return layout;
}

/// The layout of `shape` with no gaps and the last leaf fastest.
ESTOC_PORTABLE constexpr Layout row_major(const Tuple& shape) {
  detail::Verdict verdict;
  const Layout layout = detail::compact(shape, false, verdict);
  if (verdict.failed) verdict.broken({"row_major", {detail::quote(shape)}});
  return layout;
}

template <class... Rest>
ESTOC_PORTABLE constexpr Layout column_major(const Tuple& rows, const Tuple& columns, const Rest&... rest) {
  return column_major(Tuple{rows, columns, Tuple(rest)...});
}

template <class... Rest>
ESTOC_PORTABLE constexpr Layout row_major(const Tuple& rows, const Tuple& columns, const Rest&... rest) {
  return row_major(Tuple{rows, columns, Tuple(rest)...});
}

/// The layout whose top-level modes are the arguments.
template <class... Rest>
ESTOC_PORTABLE constexpr Layout concat(const Layout& first, const Rest&... rest) {
  detail::Draft draft;
  draft.add(first);
  (draft.add(rest), ...);
  detail::Verdict verdict;
  const Layout layout = draft.finish_modes(verdict);
  if (verdict.failed) verdict.broken({"concat", {detail::quote(first)}});
  return layout;
}

}  // namespace estoc

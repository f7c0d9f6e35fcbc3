// Rearranging the modes of a layout.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/layout/device/layout.hpp"

namespace estoc {

/// The same leaves with no nesting.
ESTOC_PORTABLE constexpr Layout flatten(const Layout& layout) {
  if (layout.shape.is_integer()) return layout;
  detail::Draft draft;
  for (int leaf = 0; leaf < layout.shape.leaf_count; ++leaf) {
    draft.add_leaf(layout.shape.leaves[leaf], layout.stride.leaves[leaf]);
  }
  detail::Verdict verdict;
  return draft.finish_modes(verdict);
}

/// Nests the top-level modes [first, end) as one.
ESTOC_PORTABLE constexpr Layout group(const Layout& layout, std::int64_t first, std::int64_t end) {
  detail::Verdict verdict;
  const int rank = layout.rank();
  verdict.require(0 <= first && first < end && end <= rank, detail::rule::mode_numbers_must_lie_within_the_rank);
  detail::Draft draft;
  for (int mode = 0, start = 0; mode < rank; ++mode) {
    if (mode == first) start = draft.leaf_count();
    draft.add_mode(layout, mode);
    if (mode + 1 == end) draft.enclose(start);
  }
  const Layout result = draft.finish_modes(verdict);
  if (verdict.failed) verdict.broken({"group", {detail::quote(layout), detail::quote(first), detail::quote(end)}});
  return result;
}

/// The listed top-level modes, in that order: `select(matrix, {1, 0})` transposes.
ESTOC_PORTABLE constexpr Layout select(const Layout& layout, const Tuple& modes) {
  detail::Verdict verdict;
  verdict.accepts(modes);
  detail::Draft draft;
  for (int item = 0; item < modes.leaf_count; ++item) {
    const std::int64_t mode = modes.leaves[item];
    verdict.require(0 <= mode && mode < layout.rank(), detail::rule::mode_numbers_must_lie_within_the_rank);
    draft.add_mode(layout, mode);
  }
  const Layout result = draft.finish_modes(verdict);
  if (verdict.failed) verdict.broken({"select", {detail::quote(layout), detail::quote(modes)}});
  return result;
}

/// Part of a layout: element i of it lies at `offset + layout(i)`.
struct Slice {
  Layout layout;
  std::int64_t offset = 0;
};

/// Fixes the indices that `coordinate` gives, and keeps one top-level mode for each place where it says `whole`:
/// `slice(matrix, {2, whole})` is row 2.
ESTOC_PORTABLE constexpr Slice slice(const Layout& layout, const Tuple& coordinate) {
  if (coordinate.is_integer() && coordinate.leaves[0] == whole) return {layout, 0};
  detail::Verdict verdict;
  detail::Draft kept;
  const std::int64_t offset = detail::offset_of_coordinate(layout, coordinate, &kept, verdict);
  const Layout result = kept.leaf_count() == 0 ? Layout{} : kept.finish_modes(verdict);
  if (verdict.failed) verdict.broken({"slice", {detail::quote(layout), detail::quote(coordinate)}});
  return {result, offset};
}

}  // namespace estoc

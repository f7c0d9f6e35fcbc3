// The work behind algebra.hpp, which states what each operation means. These record a broken rule and carry on.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/layout/device/composition.hpp"
#include "estoc/layout/device/layout.hpp"
#include "estoc/numeric/arithmetic.hpp"
#include "estoc/numeric/fraction.hpp"

namespace estoc::detail {

ESTOC_PORTABLE constexpr Layout pair_of(const Layout& first, const Layout& second, Verdict& verdict) {
  Draft draft;
  draft.add(first);
  draft.add(second);
  return draft.finish_modes(verdict);
}

/// The leaves of a layout whose extent is above 1, by increasing stride.
struct SortedLeaves {
  struct Leaf {
    std::int64_t extent = 0;
    std::int64_t stride = 0;
    std::int64_t index_step = 0;  ///< The index at which this leaf's digit first becomes 1.
  };

  int count = 0;
  Leaf leaves[Tuple::max_leaves] = {};

  ESTOC_PORTABLE constexpr explicit SortedLeaves(const Layout& layout) {
    std::int64_t index_step = 1;
    for (int leaf = 0; leaf < layout.shape.leaf_count; index_step *= layout.shape.leaves[leaf++]) {
      if (layout.shape.leaves[leaf] == 1) continue;
      int place = count++;
      for (; place > 0 && leaves[place - 1].stride > layout.stride.leaves[leaf]; --place) {
        leaves[place] = leaves[place - 1];
      }
      leaves[place] = {layout.shape.leaves[leaf], layout.stride.leaves[leaf], index_step};
    }
  }

  [[nodiscard]] ESTOC_PORTABLE constexpr const Leaf* begin() const { return leaves; }
  [[nodiscard]] ESTOC_PORTABLE constexpr const Leaf* end() const { return leaves + count; }
};

ESTOC_PORTABLE constexpr Layout complement(const Layout& layout, std::int64_t extent, Verdict& verdict) {
  if (!verdict.require(extent > 0, rule::extents_must_be_positive)) return {};
  Draft draft;
  std::int64_t span = 1;
  for (const auto& leaf : SortedLeaves(layout)) {
    if (leaf.stride == 0) continue;
    verdict.require(leaf.stride % span == 0,
                    rule::a_complement_needs_each_stride_to_be_a_multiple_of_the_span_below_it);
    if (leaf.stride > span) draft.add_leaf(leaf.stride / span, span);
    span = verdict.product(leaf.stride, leaf.extent);
  }
  if (extent > span) draft.add_leaf(ceil_div(extent, span), span);
  return draft.finish_leaves(verdict);
}

ESTOC_PORTABLE constexpr Layout right_inverse(const Layout& layout, Verdict& verdict) {
  Draft draft;
  std::int64_t span = 1;
  for (const auto& leaf : SortedLeaves(layout)) {
    // With no overlap the offset `span` is never reached, which proves that no larger inverse exists.
    verdict.require(leaf.stride == 0 || leaf.stride >= span, rule::an_inverse_needs_modes_that_do_not_overlap);
    if (leaf.stride != span) continue;
    draft.merge_leaf(leaf.extent, leaf.index_step);
    span *= leaf.extent;
  }
  return draft.finish_leaves(verdict);
}

ESTOC_PORTABLE constexpr Layout left_inverse(const Layout& layout, Verdict& verdict) {
  Draft draft;
  // Each leaf's digit is read from the offsets between its stride and the next; nothing lies below the first.
  SortedLeaves::Leaf below{1, 1, 0};
  for (const auto& leaf : SortedLeaves(coalesce(layout, verdict))) {
    const std::int64_t room = leaf.stride / below.stride;
    if (!verdict.require(room >= below.extent, rule::an_inverse_needs_modes_that_do_not_overlap)) return {};
    verdict.require(leaf.stride % below.stride == 0, rule::a_left_inverse_needs_each_stride_to_divide_the_next_larger);
    if (room > 1) draft.merge_leaf(room, below.index_step);
    below = leaf;
  }
  if (below.extent > 1) draft.merge_leaf(below.extent, below.index_step);
  return draft.finish_leaves(verdict);
}

ESTOC_PORTABLE constexpr Layout logical_divide(const Layout& layout, const Layout& tile, Verdict& verdict) {
  return compose(layout, pair_of(tile, complement(tile, size(layout), verdict), verdict), verdict);
}

using BinaryOperation = Layout (*)(const Layout&, const Layout&, Verdict&);

/// Applies `operation` to each mode of `layout` and the same mode of `entries`, and keeps the modes beyond them.
ESTOC_PORTABLE constexpr Layout by_mode(BinaryOperation operation, const Layout& layout, const Layout& entries,
                                        Verdict& verdict) {
  const int rank = layout.rank();
  const int tiled = entries.rank();
  verdict.require(tiled <= rank, rule::a_tiler_must_not_have_more_modes_than_the_layout);
  Draft draft;
  for (int mode = 0; mode < tiled; ++mode) {
    draft.add(operation(mode_or_unit(layout, mode, verdict), mode_or_unit(entries, mode, verdict), verdict));
  }
  for (int mode = tiled; mode < rank; ++mode) draft.add_mode(layout, mode);
  return draft.finish_modes(verdict);
}

/// Divides by mode, and gathers the tiles in the first mode. The rests form the second, or follow one by one.
ESTOC_PORTABLE constexpr Layout gather_tiles(const Layout& layout, const Layout& entries, bool encloses_rests,
                                             Verdict& verdict) {
  const Layout divided = by_mode(logical_divide, layout, entries, verdict);
  const int tiled = entries.rank();
  Draft draft;
  for (int mode = 0; mode < tiled; ++mode) draft.add_mode(mode_or_unit(divided, mode, verdict), 0);
  draft.enclose(0);
  const int first_rest = draft.leaf_count();
  for (int mode = 0; mode < tiled; ++mode) draft.add_mode(mode_or_unit(divided, mode, verdict), 1);
  for (int mode = tiled; mode < layout.rank(); ++mode) draft.add_mode(layout, mode);
  if (encloses_rests) draft.enclose(first_rest);
  return draft.finish_modes(verdict);
}

ESTOC_PORTABLE constexpr Layout tiled_divide(const Layout& layout, const Layout& tile, Verdict& verdict) {
  const Layout divided = logical_divide(layout, tile, verdict);
  const Layout rest = coalesce(mode_or_unit(divided, 1, verdict), verdict);
  Draft draft;
  draft.add_mode(divided, 0);
  for (int mode = 0; mode < rest.rank(); ++mode) draft.add_mode(rest, mode);
  return draft.finish_modes(verdict);
}

/// Where each copy of `block` starts when copies are arranged as `pattern`.
ESTOC_PORTABLE constexpr Layout placements(const Layout& block, const Layout& pattern, Verdict& verdict) {
  return compose(complement(block, verdict.product(size(block), cosize(pattern)), verdict), pattern, verdict);
}

/// Pairs each mode of `block` with the same mode of its placements, in either order.
ESTOC_PORTABLE constexpr Layout product_by_mode(const Layout& block, const Layout& pattern, bool block_is_first,
                                                Verdict& verdict) {
  Draft modes;
  modes.add(pattern);
  // The placements of a bare integer may have several leaves, which must stay one mode.
  if (pattern.shape.is_integer()) modes.enclose(0);
  const Layout places = placements(block, modes.finish(verdict), verdict);
  Draft draft;
  for (int mode = 0; mode < max(block.rank(), pattern.rank()); ++mode) {
    const int start = draft.leaf_count();
    draft.add_mode(block_is_first ? block : places, mode);
    draft.add_mode(block_is_first ? places : block, mode);
    draft.enclose(start);
  }
  return draft.finish_modes(verdict);
}

/// The leaf of stride 1. Those of extent 1 count only if there is no other, since their stride means nothing.
ESTOC_PORTABLE constexpr int contiguous_leaf(const Layout& layout, Verdict& verdict) {
  int found = -1;
  for (int leaf = 0; leaf < layout.shape.leaf_count; ++leaf) {
    if (layout.stride.leaves[leaf] != 1) continue;
    if (found < 0 || (layout.shape.leaves[found] == 1 && layout.shape.leaves[leaf] > 1)) {
      found = leaf;
    } else {
      verdict.require(layout.shape.leaves[leaf] == 1, rule::a_recast_needs_exactly_one_mode_of_stride_1);
    }
  }
  verdict.require(found >= 0, rule::a_recast_needs_exactly_one_mode_of_stride_1);
  return found;
}

/// `widths` is the old element width over the new.
ESTOC_PORTABLE constexpr Layout recast(const Layout& layout, Fraction<> widths, Verdict& verdict) {
  if (!verdict.require(widths.numerator > 0 && widths.denominator > 0, rule::element_widths_must_be_positive))
    return {};
  if (widths.numerator == widths.denominator) return layout;
  const Fraction<> ratio = lowest_terms(widths);
  const int contiguous = contiguous_leaf(layout, verdict);
  Layout result = layout;
  for (int leaf = 0; leaf < layout.shape.leaf_count; ++leaf) {
    std::int64_t& scaled = leaf == contiguous ? result.shape.leaves[leaf] : result.stride.leaves[leaf];
    const bool is_unused = leaf != contiguous && layout.shape.leaves[leaf] == 1;
    verdict.require(is_unused || scaled % ratio.denominator == 0, rule::a_recast_must_not_split_an_element);
    scaled = verdict.product(scaled / ratio.denominator, ratio.numerator);
  }
  validate(result.shape, result.stride, verdict);
  return result;
}

}  // namespace estoc::detail

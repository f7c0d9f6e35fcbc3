// The algebra of layouts. Each operation gives the right layout or refuses, naming the rule that was broken: it throws
// Error at run time, and fails to compile in a constant expression.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/layout/device/at.hpp"
#include "estoc/layout/device/composition.hpp"
#include "estoc/layout/device/layout.hpp"
#include "estoc/layout/device/modes.hpp"
#include "estoc/layout/device/operations.hpp"
#include "estoc/layout/device/tiler.hpp"
#include "estoc/numeric/fraction.hpp"

namespace estoc {

/// The same function in its simplest form: flat, with no extent of 1 and no two neighbours that could be one.
ESTOC_PORTABLE constexpr Layout coalesce(const Layout& layout) {
  detail::Verdict verdict;
  return detail::coalesce(layout, verdict);
}

/// Coalesces each top-level mode by itself, so the rank and the sizes of the modes stay.
ESTOC_PORTABLE constexpr Layout coalesce_modes(const Layout& layout) {
  detail::Verdict verdict;
  return detail::coalesce_modes(layout, verdict);
}

/// The layout of `outer(inner(i))`. Its top-level modes have the sizes of `inner`'s, and it keeps `inner`'s nesting
/// where it can. If `inner`'s shape is a bare integer, it is coalesced and may have several modes.
ESTOC_PORTABLE constexpr Layout compose(const Layout& outer, const Layout& inner) {
  detail::Verdict verdict;
  const Layout result = detail::compose(outer, inner, verdict);
  if (verdict.failed) verdict.broken({"compose", {detail::quote(outer), detail::quote(inner)}});
  return result;
}

/// Composes each mode with its entry of the tiler. Modes beyond the tiler are kept.
ESTOC_PORTABLE constexpr Layout compose(const Layout& outer, const Tiler& inner) {
  detail::Verdict verdict;
  const Layout result = detail::by_mode(detail::compose, outer, inner.entries, verdict);
  if (verdict.failed) verdict.broken({"compose", {detail::quote(outer), detail::quote(inner)}});
  return result;
}

/// The increasing layout of the offsets at which copies of `layout` fill 0 to `extent` - 1, or as little more as whole
/// copies allow, with no gap and no overlap. Modes of stride 0 are ignored.
ESTOC_PORTABLE constexpr Layout complement(const Layout& layout, std::int64_t extent) {
  detail::Verdict verdict;
  const Layout result = detail::complement(layout, extent, verdict);
  if (verdict.failed) verdict.broken({"complement", {detail::quote(layout), detail::quote(extent)}});
  return result;
}

/// The largest R with `layout(R(i)) == i`.
ESTOC_PORTABLE constexpr Layout right_inverse(const Layout& layout) {
  detail::Verdict verdict;
  const Layout result = detail::right_inverse(layout, verdict);
  if (verdict.failed) verdict.broken({"right_inverse", {detail::quote(layout)}});
  return result;
}

/// An R with `R(layout(i)) == i`. What R gives for an offset that `layout` never reaches is unspecified.
ESTOC_PORTABLE constexpr Layout left_inverse(const Layout& layout) {
  detail::Verdict verdict;
  const Layout result = detail::left_inverse(layout, verdict);
  if (verdict.failed) verdict.broken({"left_inverse", {detail::quote(layout)}});
  return result;
}

/// (tile, rest): the first mode runs within a tile and the second over the tiles. An uneven division rounds up.
ESTOC_PORTABLE constexpr Layout logical_divide(const Layout& layout, const Layout& tile) {
  detail::Verdict verdict;
  const Layout result = detail::logical_divide(layout, tile, verdict);
  if (verdict.failed) verdict.broken({"logical_divide", {detail::quote(layout), detail::quote(tile)}});
  return result;
}

/// ((tile 0, rest 0), (tile 1, rest 1), ..., modes beyond the tiler)
ESTOC_PORTABLE constexpr Layout logical_divide(const Layout& layout, const Tiler& tile) {
  detail::Verdict verdict;
  const Layout result = detail::by_mode(detail::logical_divide, layout, tile.entries, verdict);
  if (verdict.failed) verdict.broken({"logical_divide", {detail::quote(layout), detail::quote(tile)}});
  return result;
}

/// The same as `logical_divide`.
ESTOC_PORTABLE constexpr Layout zipped_divide(const Layout& layout, const Layout& tile) {
  detail::Verdict verdict;
  const Layout result = detail::logical_divide(layout, tile, verdict);
  if (verdict.failed) verdict.broken({"zipped_divide", {detail::quote(layout), detail::quote(tile)}});
  return result;
}

/// ((tile 0, tile 1, ...), (rest 0, rest 1, ..., modes beyond the tiler))
ESTOC_PORTABLE constexpr Layout zipped_divide(const Layout& layout, const Tiler& tile) {
  detail::Verdict verdict;
  const Layout result = detail::gather_tiles(layout, tile.entries, true, verdict);
  if (verdict.failed) verdict.broken({"zipped_divide", {detail::quote(layout), detail::quote(tile)}});
  return result;
}

/// (tile, each mode of the coalesced rest)
ESTOC_PORTABLE constexpr Layout tiled_divide(const Layout& layout, const Layout& tile) {
  detail::Verdict verdict;
  const Layout result = detail::tiled_divide(layout, tile, verdict);
  if (verdict.failed) verdict.broken({"tiled_divide", {detail::quote(layout), detail::quote(tile)}});
  return result;
}

/// ((tile 0, tile 1, ...), rest 0, rest 1, ..., modes beyond the tiler)
ESTOC_PORTABLE constexpr Layout tiled_divide(const Layout& layout, const Tiler& tile) {
  detail::Verdict verdict;
  const Layout result = detail::gather_tiles(layout, tile.entries, false, verdict);
  if (verdict.failed) verdict.broken({"tiled_divide", {detail::quote(layout), detail::quote(tile)}});
  return result;
}

/// (block, copies): `block` repeated, with the copies arranged as `pattern`.
ESTOC_PORTABLE constexpr Layout logical_product(const Layout& block, const Layout& pattern) {
  detail::Verdict verdict;
  const Layout result = detail::pair_of(block, detail::placements(block, pattern, verdict), verdict);
  if (verdict.failed) verdict.broken({"logical_product", {detail::quote(block), detail::quote(pattern)}});
  return result;
}

/// ((block 0, copies 0), (block 1, copies 1), ...): whole blocks side by side. The lower rank is padded with `1:0`.
ESTOC_PORTABLE constexpr Layout blocked_product(const Layout& block, const Layout& pattern) {
  detail::Verdict verdict;
  const Layout result = detail::product_by_mode(block, pattern, true, verdict);
  if (verdict.failed) verdict.broken({"blocked_product", {detail::quote(block), detail::quote(pattern)}});
  return result;
}

/// ((copies 0, block 0), (copies 1, block 1), ...): the blocks interleaved. The lower rank is padded with `1:0`.
ESTOC_PORTABLE constexpr Layout raked_product(const Layout& block, const Layout& pattern) {
  detail::Verdict verdict;
  const Layout result = detail::product_by_mode(block, pattern, false, verdict);
  if (verdict.failed) verdict.broken({"raked_product", {detail::quote(block), detail::quote(pattern)}});
  return result;
}

/// The same bits of memory as elements of another width. The leaf of stride 1 changes its extent, and the others their
/// strides.
ESTOC_PORTABLE constexpr Layout recast(const Layout& layout, std::int64_t from_bits, std::int64_t to_bits) {
  detail::Verdict verdict;
  const Layout result = detail::recast(layout, {from_bits, to_bits}, verdict);
  if (verdict.failed)
    verdict.broken({"recast", {detail::quote(layout), detail::quote(from_bits), detail::quote(to_bits)}});
  return result;
}

/// Recasts by the old width over the new, such as a Ratio.
ESTOC_PORTABLE constexpr Layout recast(const Layout& layout, Fraction<> widths) {
  detail::Verdict verdict;
  const Layout result = detail::recast(layout, widths, verdict);
  if (verdict.failed)
    verdict.broken(
        {"recast", {detail::quote(layout), detail::quote(widths.numerator), detail::quote(widths.denominator)}});
  return result;
}

}  // namespace estoc

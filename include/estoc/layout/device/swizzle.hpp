// Swizzles: permutations of offsets that spread a tile's columns over the banks of shared memory.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/layout/device/algebra.hpp"
#include "estoc/layout/device/layout.hpp"
#include "estoc/numeric/arithmetic.hpp"

namespace estoc {

/// XORs one field of an offset, `bits` wide, into another. The lower field starts at bit `base`. The field that is
/// read lies `shift` bits above the one that is changed, or below it if `shift` is negative.
/// On byte offsets, `Swizzle{3, 4, 3}` is the hardware's 128-byte swizzle. The default changes nothing.
struct Swizzle {
  int bits = 0;
  int base = 0;
  int shift = 0;

  Swizzle() = default;

  ESTOC_PORTABLE constexpr Swizzle(std::int64_t width, std::int64_t lowest_bit, std::int64_t distance)
      : bits(static_cast<int>(width)), base(static_cast<int>(lowest_bit)), shift(static_cast<int>(distance)) {
    detail::Verdict verdict;
    const bool are_small = max(width, max(lowest_bit, distance)) < 64 && distance > -64;
    verdict.require(min(width, lowest_bit) >= 0 && are_small && bits + base + max(shift, -shift) < 64,
                    detail::rule::swizzle_fields_must_lie_within_bits_0_to_62);
    verdict.require(bits == 0 || shift != 0, detail::rule::a_swizzle_must_have_a_nonzero_shift);
    if (verdict.failed) {
      verdict.broken({"swizzle", {detail::quote(width), detail::quote(lowest_bit), detail::quote(distance)}});
    }
  }

  template <class Integer>
  ESTOC_HOST_DEVICE constexpr Integer operator()(Integer offset) const {
    const std::uint64_t mask = ((std::uint64_t{1} << bits) - 1) << (base + max(shift, 0));
    const std::uint64_t field = static_cast<std::uint64_t>(offset) & mask;
    return offset ^ static_cast<Integer>(shift >= 0 ? field >> shift : field << -shift);
  }

  ESTOC_PORTABLE constexpr bool operator==(const Swizzle& other) const {
    return bits == other.bits && base == other.base && shift == other.shift;
  }
};

/// The function `swizzle(layout(coordinate))`.
struct SwizzledLayout {
  Swizzle swizzle;
  Layout layout;

  [[nodiscard]] ESTOC_PORTABLE constexpr int rank() const { return layout.rank(); }

  ESTOC_PORTABLE constexpr std::int64_t operator()(const Tuple& coordinate) const {
    return swizzle(layout(coordinate));
  }

  template <class... Rest>
  ESTOC_PORTABLE constexpr std::int64_t operator()(const Tuple& first, const Tuple& second, const Rest&... rest) const {
    return swizzle(layout(first, second, rest...));
  }

  ESTOC_PORTABLE constexpr bool operator==(const SwizzledLayout& other) const {
    return swizzle == other.swizzle && layout == other.layout;
  }
};

ESTOC_PORTABLE constexpr std::int64_t size(const SwizzledLayout& swizzled) { return size(swizzled.layout); }

/// Enough elements to hold every offset: the layout's cosize, rounded up to the blocks that the swizzle permutes.
ESTOC_PORTABLE constexpr std::int64_t cosize(const SwizzledLayout& swizzled) {
  const Swizzle& swizzle = swizzled.swizzle;
  const std::int64_t last = cosize(swizzled.layout) - 1;
  if (swizzle.bits == 0 || (last >> (swizzle.base + max(swizzle.shift, 0))) == 0) return last + 1;
  const std::int64_t block_mask = INT64_MAX >> (63 - swizzle.bits - swizzle.base - max(-swizzle.shift, 0));
  detail::Verdict verdict;
  const std::int64_t end = verdict.sum(last | block_mask, 1);
  if (verdict.failed) verdict.broken({"cosize", {detail::quote(swizzled.layout)}});
  return end;
}

/// Composes beneath the swizzle. `inner` is a Layout or a Tiler.
template <class Inner>
ESTOC_PORTABLE constexpr SwizzledLayout compose(const SwizzledLayout& outer, const Inner& inner) {
  return {outer.swizzle, compose(outer.layout, inner)};
}

/// The same permutation of memory, on offsets that count elements of another width.
ESTOC_PORTABLE constexpr Swizzle recast(const Swizzle& swizzle, std::int64_t from_bits, std::int64_t to_bits) {
  const detail::Call call{"recast", {detail::quote(from_bits), detail::quote(to_bits)}};
  if (from_bits <= 0 || to_bits <= 0) detail::rule::element_widths_must_be_positive(call);
  if (swizzle.bits == 0) return swizzle;
  const Fraction<> ratio = lowest_terms(Fraction<>{from_bits, to_bits});
  const int base = swizzle.base + floor_log2(ratio.numerator) - floor_log2(ratio.denominator);
  if (!is_power_of_two(ratio.numerator) || !is_power_of_two(ratio.denominator) || base < 0) {
    detail::rule::a_recast_must_not_split_an_element(call);
  }
  return {swizzle.bits, base, swizzle.shift};
}

ESTOC_PORTABLE constexpr SwizzledLayout recast(const SwizzledLayout& swizzled, std::int64_t from_bits,
                                               std::int64_t to_bits) {
  return {recast(swizzled.swizzle, from_bits, to_bits), recast(swizzled.layout, from_bits, to_bits)};
}

}  // namespace estoc

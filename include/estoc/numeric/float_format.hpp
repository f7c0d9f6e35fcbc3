// Descriptions of the narrow floating-point formats, and conversion to and from them in integer arithmetic.
#pragma once

#include <cstdint>
#include <type_traits>

#include "estoc/config.hpp"
#include "estoc/numeric/arithmetic.hpp"

namespace estoc::detail {

/// Which codes of a format are not finite numbers.
enum class Specials { infinity_and_nan, nan_only, none };

/// A code is the sign, exponent and mantissa, right-aligned. A format with no mantissa holds powers of two alone: it
/// has no sign, zero or subnormals. Formats of 8 bits or fewer saturate; wider ones overflow to infinity.
template <int ExponentBits, int MantissaBits, Specials Kind>
struct FloatFormat {
  static constexpr int exponent_bits = ExponentBits;
  static constexpr int mantissa_bits = MantissaBits;
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr bool is_signed = MantissaBits > 0;
  static constexpr bool has_infinity = Kind == Specials::infinity_and_nan;
  static constexpr bool has_nan = Kind != Specials::none;

  static constexpr int code_bits = (is_signed ? 1 : 0) + ExponentBits + MantissaBits;
  static constexpr bool saturates = code_bits <= 8;
  static constexpr std::uint32_t magnitude_mask = (1U << (ExponentBits + MantissaBits)) - 1;
  static constexpr std::uint32_t sign_mask = is_signed ? magnitude_mask + 1 : 0;
  static constexpr std::uint32_t largest_code = magnitude_mask - (has_infinity ? 1U << MantissaBits : has_nan ? 1 : 0);
  static constexpr std::uint32_t overflow_code = saturates ? largest_code : largest_code + 1;
  /// What every NaN becomes, as on the GPU. Where there is no NaN it is the largest value.
  static constexpr std::uint32_t nan_code = magnitude_mask;

  using Storage = std::conditional_t<(code_bits > 16), std::uint32_t,
                                     std::conditional_t<(code_bits > 8), std::uint16_t, std::uint8_t>>;
  /// tf32 sits in the high bits of its word, so that it reads as a float.
  static constexpr int padding_bits = code_bits > 16 ? 32 - code_bits : 0;
};

// Structs, not aliases, so that compiler messages and symbols carry the names.
struct Tf32 : FloatFormat<8, 10, Specials::infinity_and_nan> {};
struct F16 : FloatFormat<5, 10, Specials::infinity_and_nan> {};
struct Bf16 : FloatFormat<8, 7, Specials::infinity_and_nan> {};
struct E5m2 : FloatFormat<5, 2, Specials::infinity_and_nan> {};
struct E4m3 : FloatFormat<4, 3, Specials::nan_only> {};
struct E3m2 : FloatFormat<3, 2, Specials::none> {};
struct E2m3 : FloatFormat<2, 3, Specials::none> {};
struct E2m1 : FloatFormat<2, 1, Specials::none> {};
struct E8m0 : FloatFormat<8, 0, Specials::nan_only> {};

template <class Word>
ESTOC_HOST_DEVICE constexpr Word shift_right_to_nearest_even(Word value, Word shift) {
  const Word just_under_half = (Word{1} << (shift - 1)) - 1;
  return (value + just_under_half + ((value >> shift) & 1)) >> shift;
}

/// The code nearest to a float or double. It has selects but no branches, so loops over it vectorise.
template <class Format, class Source>
ESTOC_HOST_DEVICE constexpr std::uint32_t encode(Source value) {
  constexpr bool is_double = sizeof(Source) == 8;
  using Word = std::conditional_t<is_double, std::uint64_t, std::uint32_t>;
  constexpr Word sign_position = is_double ? 63 : 31;
  constexpr Word mantissa_bits = is_double ? 52 : 23;
  constexpr Word bias = is_double ? 1023 : 127;
  constexpr Word dropped_bits = mantissa_bits - Format::mantissa_bits;
  constexpr Word infinity = (2 * bias + 1) << mantissa_bits;

  const Word word = __builtin_bit_cast(Word, value);
  const Word magnitude = word & ~(Word{1} << sign_position);
  Word code = 0;
  if constexpr (!Format::is_signed) {
    static_assert(is_double, "the smallest powers of two are subnormal as floats, so widen first");
    constexpr Word smallest = (bias - Format::bias) << mantissa_bits;
    code = shift_right_to_nearest_even(max(magnitude, smallest) - smallest, dropped_bits);
  } else if constexpr (bias == Format::bias) {
    code = shift_right_to_nearest_even(magnitude, dropped_bits);
  } else {
    // Below the format's smallest normal exponent, each step down drops one more bit. Subtracting all but one of the
    // exponent leaves the hidden bit in place, and a carry out of the mantissa raises the exponent by itself.
    constexpr Word smallest_normal = bias - Format::bias + 1;
    const Word exponent = min(max(magnitude >> mantissa_bits, Word{1}), smallest_normal);
    const Word shift = min(dropped_bits + smallest_normal - exponent, sign_position);
    code = shift_right_to_nearest_even(magnitude - ((exponent - 1) << mantissa_bits), shift);
  }
  const auto finite = static_cast<std::uint32_t>(min(code, Word{Format::overflow_code}));
  const auto sign = static_cast<std::uint32_t>(word >> sign_position) * Format::sign_mask;
  return magnitude > infinity ? Format::nan_code : sign | finite;
}

/// `condition ? a : b` by masks: compilers do not vectorise a choice that could skip a float product.
ESTOC_HOST_DEVICE constexpr std::uint32_t blend(bool condition, std::uint32_t a, std::uint32_t b) {
  const std::uint32_t mask = 0U - static_cast<std::uint32_t>(condition);
  return (a & mask) | (b & ~mask);
}

/// The value of a code; every one is exact as a float.
template <class Format>
ESTOC_HOST_DEVICE constexpr float decode(std::uint32_t code) {
  constexpr int shift = 23 - Format::mantissa_bits;
  constexpr std::uint32_t infinity = 0x7F800000;
  constexpr std::uint32_t nan = 0x7FFFFFFF;
  const std::uint32_t magnitude = code & Format::magnitude_mask;
  std::uint32_t word = 0;
  if constexpr (!Format::is_signed) {
    constexpr std::uint32_t smallest = 1U << 22;
    word = magnitude == Format::nan_code ? nan : max(magnitude << shift, smallest);
  } else if constexpr (Format::bias == 127) {
    word = code << shift;
  } else {
    constexpr float subnormal_step = 1.0F / static_cast<float>(1 << (Format::bias - 1 + Format::mantissa_bits));
    const float subnormal = static_cast<float>(static_cast<int>(magnitude)) * subnormal_step;
    const std::uint32_t normal = (magnitude << shift) + ((127U - Format::bias) << 23);
    word = blend((magnitude >> Format::mantissa_bits) != 0, normal, __builtin_bit_cast(std::uint32_t, subnormal));
    if constexpr (Format::has_infinity) word = blend(magnitude > Format::largest_code, infinity, word);
    word |= (code & Format::sign_mask) << (32 - Format::code_bits);
    word = blend(magnitude > Format::largest_code + (Format::has_infinity ? 1 : 0), nan, word);
  }
  return __builtin_bit_cast(float, word);
}

/// A float or double that rounds to any narrow format as `value` itself would.
template <class Integer>
ESTOC_HOST_DEVICE constexpr auto widen_for_rounding(Integer value) {
  static_assert(sizeof(Integer) <= 8);
  if constexpr (sizeof(Integer) <= 2) {
    return static_cast<float>(value);
  } else if constexpr (sizeof(Integer) == 4) {
    return static_cast<double>(value);
  } else {
    // Past 2^53 a double would round too. The low bits matter only as to whether any is set, so keep just that.
    constexpr Integer low_bits = 0x7FF;
    const bool is_small = (value >> 53) == 0 || (std::is_signed_v<Integer> && (~value >> 53) == 0);
    const bool is_exact = is_small || (value & low_bits) == 0;
    return static_cast<double>(is_exact ? value : (value & ~low_bits) | (low_bits + 1));
  }
}

}  // namespace estoc::detail

// Floating-point types narrower than float, with the same bits on host and device.
#pragma once

#include <cstdint>
#include <type_traits>

#include "estoc/arch/convert.hpp"
#include "estoc/config.hpp"
#include "estoc/numeric/device/dtype.hpp"  // First, or GCC takes its enumerators to shadow the types here.
#include "estoc/numeric/float_format.hpp"

#if !defined(__CUDACC__)  // As in layout/for_kernels.hpp.
#include "estoc/dtype.hpp"
#endif

namespace estoc {
namespace detail {

/// `encode` of two floats, `low` in the low half, by one instruction where the GPU has it.
template <class Format>
ESTOC_HOST_DEVICE constexpr std::uint32_t narrow_pair(float low, float high) {
#if defined(__CUDA_ARCH__)
  if (!__builtin_is_constant_evaluated()) {
    if constexpr (std::is_same_v<Format, F16>) return arch::floats_to_f16_pair(low, high);
    if constexpr (std::is_same_v<Format, Bf16>) return arch::floats_to_bf16_pair(low, high);
#if __CUDA_ARCH__ >= 890
    if constexpr (std::is_same_v<Format, E4m3>) return arch::floats_to_e4m3_pair(low, high);
    if constexpr (std::is_same_v<Format, E5m2>) return arch::floats_to_e5m2_pair(low, high);
#endif
  }
#endif
  return encode<Format>(low) | (encode<Format>(high) << Format::code_bits);
}

/// `encode`, by one instruction where the GPU has it.
template <class Format>
ESTOC_HOST_DEVICE constexpr std::uint32_t narrow(float value) {
#if defined(__CUDA_ARCH__)
  if (!__builtin_is_constant_evaluated()) {
    if constexpr (std::is_same_v<Format, F16>) return arch::float_to_f16(value);
    if constexpr (std::is_same_v<Format, Bf16>) return arch::float_to_bf16(value);
    if constexpr (Format::code_bits == 8 && Format::is_signed) return narrow_pair<Format>(value, 0.0F);
  }
#endif
  return encode<Format>(static_cast<std::conditional_t<Format::is_signed, float, double>>(value));
}

template <class Format>
ESTOC_HOST_DEVICE constexpr std::uint32_t narrow(double value) {
  return encode<Format>(value);
}

/// `decode`, by the GPU's instructions where it has them.
template <class Format>
ESTOC_HOST_DEVICE constexpr float widen(std::uint32_t code) {
#if defined(__CUDA_ARCH__)
  if (!__builtin_is_constant_evaluated()) {
    if constexpr (std::is_same_v<Format, F16>) return arch::f16_to_float(static_cast<std::uint16_t>(code));
    // e5m2 is the high byte of f16.
    if constexpr (std::is_same_v<Format, E5m2>) return arch::f16_to_float(static_cast<std::uint16_t>(code << 8));
#if __CUDA_ARCH__ >= 890
    if constexpr (std::is_same_v<Format, E4m3>) {
      const std::uint32_t pair = arch::e4m3_pair_to_f16_pair(static_cast<std::uint16_t>(code));
      return arch::f16_to_float(static_cast<std::uint16_t>(pair));
    }
#endif
  }
#endif
  return decode<Format>(code);
}

}  // namespace detail

/// A number stored in a narrow format. It has no arithmetic: convert to float, compute, and convert back.
/// Every constructor rounds once, to nearest with ties to even. Formats of 8 bits or fewer saturate at their largest
/// finite value; wider ones overflow to infinity. Like a float, it is uninitialised unless written `T{}`.
template <class FormatType>
struct NarrowFloat {
  using Format = FormatType;
  using Storage = typename Format::Storage;

  Storage bits;

  NarrowFloat() = default;
  ESTOC_HOST_DEVICE constexpr explicit NarrowFloat(float value) : bits(store(detail::narrow<Format>(value))) {}
  ESTOC_HOST_DEVICE constexpr explicit NarrowFloat(double value) : bits(store(detail::narrow<Format>(value))) {}

  template <class Integer>
  requires std::is_integral_v<Integer> ESTOC_HOST_DEVICE constexpr explicit NarrowFloat(Integer value)
      : NarrowFloat(detail::widen_for_rounding(value)) {}

  template <class Other>
  ESTOC_HOST_DEVICE constexpr explicit NarrowFloat(NarrowFloat<Other> other) : NarrowFloat(static_cast<float>(other)) {}

  [[nodiscard]] ESTOC_HOST_DEVICE static constexpr NarrowFloat from_bits(Storage pattern) {
    NarrowFloat result{};
    result.bits = pattern;
    return result;
  }

  ESTOC_HOST_DEVICE constexpr explicit operator float() const {
    return detail::widen<Format>(static_cast<std::uint32_t>(bits) >> Format::padding_bits);
  }
  ESTOC_HOST_DEVICE constexpr explicit operator double() const { return static_cast<float>(*this); }

  /// Comparisons are of values, as for float: NaN equals nothing, and -0 equals +0.
  ESTOC_HOST_DEVICE constexpr bool operator==(const NarrowFloat& other) const { return value() == other.value(); }
  ESTOC_HOST_DEVICE constexpr bool operator<(const NarrowFloat& other) const { return value() < other.value(); }
  ESTOC_HOST_DEVICE constexpr bool operator<=(const NarrowFloat& other) const { return value() <= other.value(); }
  ESTOC_HOST_DEVICE constexpr bool operator>(const NarrowFloat& other) const { return value() > other.value(); }
  ESTOC_HOST_DEVICE constexpr bool operator>=(const NarrowFloat& other) const { return value() >= other.value(); }

  ESTOC_HOST_DEVICE constexpr NarrowFloat operator-() const {
    static_assert(Format::is_signed, "e8m0 has no sign");
    return from_bits(static_cast<Storage>(bits ^ store(Format::sign_mask)));
  }

 private:
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr float value() const { return static_cast<float>(*this); }

  ESTOC_HOST_DEVICE static constexpr Storage store(std::uint32_t code) {
    return static_cast<Storage>(code << Format::padding_bits);
  }
};

/// TensorFloat-32: 8 bits of exponent and 10 of mantissa, in the high bits of 4 bytes.
using tf32 = NarrowFloat<detail::Tf32>;
/// IEEE half precision: 5 bits of exponent and 10 of mantissa, up to 65,504.
using f16 = NarrowFloat<detail::F16>;
/// bfloat16: float's 8 bits of exponent, and 7 of mantissa. Write `bf16(x)` to round and `float(y)` to widen: like
/// every `NarrowFloat`, it has no arithmetic and no implicit conversions.
using bf16 = NarrowFloat<detail::Bf16>;
/// FP8 with 5 bits of exponent and 2 of mantissa, up to 57,344.
using e5m2 = NarrowFloat<detail::E5m2>;
/// FP8 with 4 bits of exponent and 3 of mantissa, up to 448, with no infinity.
using e4m3 = NarrowFloat<detail::E4m3>;
/// FP6 with 3 bits of exponent and 2 of mantissa, up to 28.
using e3m2 = NarrowFloat<detail::E3m2>;
/// FP6 with 2 bits of exponent and 3 of mantissa, up to 7.5.
using e2m3 = NarrowFloat<detail::E2m3>;
/// FP4 with 2 bits of exponent and 1 of mantissa, up to 6.
using e2m1 = NarrowFloat<detail::E2m1>;
/// A power of two, with no sign and no zero: the scale of the MX formats.
using e8m0 = NarrowFloat<detail::E8m0>;

/// The bits that one element takes in packed memory: 4 for e2m1, 32 for tf32 or float.
template <class T>
inline constexpr int bits_of = 8 * sizeof(T);
template <class Format>
inline constexpr int bits_of<NarrowFloat<Format>> = Format::code_bits + Format::padding_bits;

/// The range and precision of a narrow type. The members mean what they do in std::numeric_limits.
template <class T>
struct Limits {
 private:
  using Format = typename T::Format;

  ESTOC_HOST_DEVICE static constexpr T from_code(std::uint32_t code) {
    return T::from_bits(static_cast<typename T::Storage>(code << Format::padding_bits));
  }

 public:
  static constexpr int digits = Format::mantissa_bits + 1;
  static constexpr bool is_signed = Format::is_signed;
  static constexpr bool has_infinity = Format::has_infinity;
  static constexpr bool has_nan = Format::has_nan;

  ESTOC_HOST_DEVICE static constexpr T max() { return from_code(Format::largest_code); }
  ESTOC_HOST_DEVICE static constexpr T lowest() {
    return from_code(is_signed ? Format::sign_mask | Format::largest_code : 0);
  }
  ESTOC_HOST_DEVICE static constexpr T min() { return from_code(is_signed ? 1U << Format::mantissa_bits : 0); }
  ESTOC_HOST_DEVICE static constexpr T denorm_min() { return from_code(is_signed ? 1 : 0); }
  ESTOC_HOST_DEVICE static constexpr T epsilon() { return T(1.0 / (1 << Format::mantissa_bits)); }

  ESTOC_HOST_DEVICE static constexpr T infinity() {
    static_assert(has_infinity, "this format has no infinity");
    return from_code(Format::largest_code + 1);
  }
  ESTOC_HOST_DEVICE static constexpr T nan() {
    static_assert(has_nan, "this format has no NaN");
    return from_code(Format::nan_code);
  }
};

/// Rounds two floats to T and packs them side by side, `low` in the lowest bits, as they would lie in memory.
/// On the GPU this is one instruction for f16, bf16 and (from sm_89) FP8.
template <class T>
ESTOC_HOST_DEVICE constexpr std::uint32_t pack_pair(float low, float high) {
  static_assert(bits_of<T> <= 16 && Limits<T>::is_signed, "pack_pair needs a signed type of at most 16 bits");
  return detail::narrow_pair<typename T::Format>(low, high);
}

}  // namespace estoc

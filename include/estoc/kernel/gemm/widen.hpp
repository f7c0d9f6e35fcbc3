// Widening codes of 4 or 8 bits to f16 or bf16, two at a time, without a conversion instruction. A word holds pairs of
// codes as `shuffled_index` orders them: the two of a pair lie 16 bits apart, and pair 0 is in the lowest bits.
#pragma once

#include <cstdint>

#include <estoc/arch/pairs.hpp>

namespace estoc::detail {

/// Two numbers of type `T` in one register.
template <class T>
struct Pairs {
  using Format = typename T::Format;

  ESTOC_DEVICE static constexpr std::uint32_t twice(std::uint32_t half) { return half * 0x10001U; }
  ESTOC_DEVICE static constexpr std::uint32_t power_of_two(int exponent) {
    return twice(static_cast<std::uint32_t>(exponent + Format::bias) << Format::mantissa_bits);
  }

  // sm_80 has no other arithmetic on bf16 than the multiply-add.
  ESTOC_DEVICE static std::uint32_t multiply(std::uint32_t a, std::uint32_t b) {
    return arch::multiply_add_pairs<T>(a, b, twice(Format::sign_mask));
  }
  ESTOC_DEVICE static std::uint32_t subtract(std::uint32_t a, std::uint32_t b) {
    return arch::multiply_add_pairs<T>(b, power_of_two(0) | twice(Format::sign_mask), a);
  }
};

/// Integers, each plus one constant. Subtracting the same of their zero points leaves the exact differences.
template <class T, int Bits>
class IntegerCodes : Pairs<T> {
  using Pairs<T>::twice;

 public:
  /// Signed codes are made unsigned by a flip of their top bits, which adds half of their range.
  ESTOC_DEVICE explicit IntegerCodes(bool is_signed) : flips_(is_signed ? twice(1U << (Bits - 1)) : 0) {}

  [[nodiscard]] ESTOC_DEVICE std::uint32_t biased(std::uint32_t word, int pair) const {
    return biased_halves(word >> Bits * pair, flips_);
  }
  /// That of two codes of 0.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t bias() const { return biased(0, 0); }
  /// Unsigned zero points, one in each half.
  ESTOC_DEVICE static std::uint32_t biased_zeros(std::uint32_t halves) { return biased_halves(halves, 0); }

 private:
  /// From this power of two on, the last bit of a mantissa counts 1. So an integer put into its bits is added to it.
  ESTOC_DEVICE static std::uint32_t biased_halves(std::uint32_t halves, std::uint32_t flips) {
    constexpr int digits = T::Format::mantissa_bits;
    constexpr std::uint32_t unit_steps = Pairs<T>::power_of_two(digits);
    if constexpr (Bits <= digits) {
      return (halves & twice((1U << Bits) - 1)) ^ (unit_steps | flips);  // One lop3.
    } else {
      // bf16 has room for seven bits. The eighth, inverted, is put into the exponent, where it makes 128 into 256.
      return Pairs<T>::subtract((halves & twice(0x7f)) | unit_steps,
                                (halves & twice(0x80)) ^ (unit_steps | (twice(0x80) ^ flips)));
    }
  }

  std::uint32_t flips_;
};

/// e2m1 or e4m3, whose fields are moved to the low ends of `T`'s exponent and the high end of its mantissa. Subnormal
/// codes become subnormal numbers, and e4m3's NaN a number.
template <class T, class Code>
struct FloatCodes : Pairs<T> {
  using Pairs<T>::twice;
  /// The exponents' biases differ, so each number comes out 2 to this power too small.
  static constexpr int shortfall = T::Format::bias - Code::Format::bias;

  ESTOC_DEVICE static std::uint32_t moved(std::uint32_t word, int pair) {
    constexpr int bits = bits_of<Code>;
    constexpr int spare_digits = T::Format::mantissa_bits - Code::Format::mantissa_bits;
    constexpr std::uint32_t magnitude_mask = twice(Code::Format::magnitude_mask << spare_digits);
    if constexpr (bits == 4 && 2 * bits + spare_digits <= 16) {
      // One product puts the code in two places that do not overlap: for its sign, and for its magnitude.
      const int low = bits * (pair % 2);
      const std::uint32_t codes = word >> 2 * bits * (pair / 2) & twice(((1U << bits) - 1) << low);
      return codes * ((1U << (16 - bits) | 1U << spare_digits) >> low) & (twice(T::Format::sign_mask) | magnitude_mask);
    }
    const int shift = spare_digits - bits * pair;
    const std::uint32_t magnitudes = shift >= 0 ? word << shift : word >> -shift;
    const std::uint32_t signs = word << (16 - bits - bits * pair);
    return (signs & twice(T::Format::sign_mask)) | (magnitudes & magnitude_mask);
  }

  ESTOC_DEVICE static std::uint32_t exact(std::uint32_t word, int pair) {
    return Pairs<T>::multiply(moved(word, pair), Pairs<T>::power_of_two(shortfall));
  }
};

}  // namespace estoc::detail

// Division by a number that is fixed at run time, as a multiplication and two shifts.
#pragma once

#include <cstdint>
#include <type_traits>

#include "estoc/config.hpp"
#include "estoc/numeric/arithmetic.hpp"

namespace estoc {

template <class Word>
struct Division {
  Word quotient;
  Word remainder;
};

/// Made on the host and passed to a kernel by value. Exact for every dividend and every divisor but 0.
/// The method is Granlund and Montgomery's, for unsigned division by an invariant integer.
template <class Word>
class FastDivisor {
  static_assert(std::is_unsigned_v<Word> && (sizeof(Word) == 4 || sizeof(Word) == 8),
                "FastDivisor needs an unsigned type of 32 or 64 bits");

 public:
  /// Divides by 1.
  FastDivisor() = default;

  /// Defined in numeric/fast_divisor.hpp, because it throws for 0.
  constexpr explicit FastDivisor(Word divisor);

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Word divisor() const { return divisor_; }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Word divide(Word dividend) const {
    // The true multiplier has one more bit than a word. Halving before adding its share keeps the sum in range.
    const Word high = multiply_high(multiplier_, dividend);
    return (high + ((dividend - high) >> first_shift_)) >> second_shift_;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Division<Word> divmod(Word dividend) const {
    const Word quotient = divide(dividend);
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  static constexpr int word_bits = 8 * sizeof(Word);
  using Wide = std::conditional_t<word_bits == 32, std::uint64_t, __uint128_t>;

  ESTOC_HOST_DEVICE static constexpr Word multiply_high(Word a, Word b) {
#if defined(__CUDA_ARCH__)
    if (!__builtin_is_constant_evaluated())
      return static_cast<Word>(word_bits == 32 ? __umulhi(a, b) : __umul64hi(a, b));
#endif
    return static_cast<Word>((static_cast<Wide>(a) * b) >> word_bits);
  }

  Word divisor_ = 1;
  Word multiplier_ = 1;
  int first_shift_ = 0;
  int second_shift_ = 0;
};

}  // namespace estoc

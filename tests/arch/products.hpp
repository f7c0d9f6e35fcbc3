// Factors of every type that the tensor core takes, and their exact products.
#pragma once

#include <bit>
#include <type_traits>

#include "arch/harness.hpp"

namespace estoc::test {

template <class T>
using SumOf = std::conditional_t<std::is_integral_v<T>, std::int32_t,
                                 std::conditional_t<std::is_same_v<T, double>, double, float>>;

/// Integer sums start so high that they wrap.
template <class Sum>
inline constexpr Sum initial_sum = std::is_integral_v<Sum> ? 0x7FFF'0000 : 100;

/// What the tensor core makes of `factor`. Integers use their top bit, and doubles more bits than a float has.
template <class T>
double factor_value(int operand, int row, int k) {
  const double value = small_integer(operand, row, k);
  if (std::is_same_v<T, std::int8_t>) return 63 * value - 1;
  if (std::is_same_v<T, std::uint8_t>) return 63 * value + 129;
  return std::is_same_v<T, double> && operand == 0 ? value + 0x1p-30 : value;
}

/// A tf32 has every bit set that the tensor core ignores, so that rounding it would give another value.
template <class T>
T factor(int operand, int row, int k) {
  const double value = factor_value<T>(operand, row, k);
  if constexpr (std::is_same_v<T, tf32>) {
    return tf32::from_bits(std::bit_cast<std::uint32_t>(static_cast<float>(value)) | 0x1FFF);
  } else {
    return static_cast<T>(value);
  }
}

/// Row-major.
template <class A, class B>
std::vector<SumOf<A>> product(int rows, int columns, int depth, bool from_initial_sum) {
  return tabulate<SumOf<A>>(rows * columns, [&](int i) {
    double sum = from_initial_sum ? initial_sum<SumOf<A>> : 0;
    for (int k = 0; k < depth; ++k) sum += factor_value<A>(0, i / columns, k) * factor_value<B>(1, i % columns, k);
    return static_cast<std::conditional_t<std::is_integral_v<A>, std::int64_t, double>>(sum);
  });
}

/// Writes the accumulator of a warp or a warpgroup as a row-major matrix.
template <class Sum, int Registers>
ESTOC_DEVICE void write_sums(Sum* out, const Sum (&sum)[Registers]) {
  const unsigned thread = threadIdx.x % 128;
  ESTOC_UNROLL
  for (int r = 0; r < Registers; ++r) {
    const unsigned row = 16 * (thread / 32) + thread % 32 / 4 + 8 * (r / 2 % 2);
    out[row * 2 * Registers + 8 * (r / 4) + 2 * (thread % 4) + r % 2] = sum[r];
  }
}

}  // namespace estoc::test

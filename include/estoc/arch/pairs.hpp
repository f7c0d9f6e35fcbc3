// Arithmetic on two 16-bit numbers in one register. The host and the simulator have it too.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/numeric/floats.hpp>

namespace estoc::arch {

/// fma.rn.f16x2 or fma.rn.bf16x2: `a * b + c` in each half, rounded once. Subnormal numbers are kept.
template <class T>
ESTOC_HOST_DEVICE std::uint32_t multiply_add_pairs(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  static_assert(std::is_same_v<T, f16> || std::is_same_v<T, bf16>, "a pair is of f16 or bf16");
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<T, f16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  }
  return c;
#else
  const auto half = [&](int shift) {
    const auto in = [&](std::uint32_t pair) {
      return static_cast<double>(T::from_bits(static_cast<std::uint16_t>(pair >> shift)));
    };
    return std::uint32_t{T(in(a)*in(b) + in(c)).bits} << shift;
  };
  return half(0) | half(16);
#endif
}

/// The lower (0) or the upper (1) number of a pair, twice. Written so, it folds into the instruction that reads it.
ESTOC_HOST_DEVICE std::uint32_t repeat_half(std::uint32_t pair, int half) {
#if defined(__CUDA_ARCH__)
  if (half == 0) {
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low};}" : "+r"(pair));
  } else {
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high};}" : "+r"(pair));
  }
  return pair;
#else
  return (pair >> 16 * half & 0xffff) * 0x10001;
#endif
}

}  // namespace estoc::arch

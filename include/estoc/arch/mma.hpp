// The warp-wide, synchronous tensor-core instruction of sm_80 and later.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/config.hpp>
#include <estoc/numeric/floats.hpp>

namespace estoc::arch {
namespace detail {

/// A type's name in PTX, to be pasted into an instruction by the "C" constraint.
template <class T>
struct PtxType;

template <>
struct PtxType<f16> {
  static constexpr char name[] = "f16";
};

template <>
struct PtxType<bf16> {
  static constexpr char name[] = "bf16";
};

template <>
struct PtxType<e4m3> {
  static constexpr char name[] = "e4m3";
};

template <>
struct PtxType<e5m2> {
  static constexpr char name[] = "e5m2";
};

template <>
struct PtxType<tf32> {
  static constexpr char name[] = "tf32";
};

template <>
struct PtxType<std::int8_t> {
  static constexpr char name[] = "s8";
};

template <>
struct PtxType<std::uint8_t> {
  static constexpr char name[] = "u8";
};

}  // namespace detail

#define ESTOC_MMA(type, kind)                                                                           \
  asm volatile("mma.sync.aligned.m16n8k%10.row.col." type ".%11.%12." type                              \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                       \
               : "+" kind(acc[0]), "+" kind(acc[1]), "+" kind(acc[2]), "+" kind(acc[3])                 \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "n"(32 / sizeof(A)), \
                 "C"(detail::PtxType<A>::name), "C"(detail::PtxType<B>::name))

/// `acc += a @ b`, for 16 rows of A and 8 columns of B, 32 bytes deep in K. A and B are both f16, bf16 or tf32, or any
/// two FP8 types (from sm_89 on), with a float accumulator; or any two 8-bit integers, with one that wraps at 32 bits.
template <class A, class B, class Value>
ESTOC_DEVICE void mma(Value (&acc)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  if constexpr (std::is_same_v<Value, float>) {
    ESTOC_MMA("f32", "f");
  } else {
    ESTOC_MMA("s32", "r");
  }
}

#undef ESTOC_MMA

/// `acc += a @ b`, for a 16x16 A and a 16x8 B of f16 or bf16.
template <class T>
ESTOC_DEVICE void mma_m16n8k16(float (&acc)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  static_assert(std::is_same_v<T, f16> || std::is_same_v<T, bf16>, "mma.sync m16n8k16 takes f16 or bf16");
  mma<T, T>(acc, a, b);
}

/// `acc += a @ b`, for a 16x8 A and an 8x8 B. Registers hold the same elements as they do for tf32.
ESTOC_DEVICE void mma_f64(double (&acc)[4], const double (&a)[4], const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(acc[0]), "+d"(acc[1]), "+d"(acc[2]), "+d"(acc[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
  ESTOC_UNROLL
  for (int i = 0; i < 4; ++i) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(acc[i % 2 * 2]), "+d"(acc[i % 2 * 2 + 1])
                 : "d"(a[i]), "d"(b[i / 2]));
  }
#endif
}

}  // namespace estoc::arch

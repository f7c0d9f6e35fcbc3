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

}  // namespace detail

/// `sum += a @ b`, for a 16x16 A and a 16x8 B of f16 or bf16.
template <class T>
ESTOC_DEVICE void mma_m16n8k16(float (&sum)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  static_assert(std::is_same_v<T, f16> || std::is_same_v<T, bf16>, "mma.sync m16n8k16 takes f16 or bf16");
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.%10.%10.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "C"(detail::PtxType<T>::name));
}

}  // namespace estoc::arch

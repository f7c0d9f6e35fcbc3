// wgmma.sp: an A in which two of each four elements along K are zero, and only the others are stored. arch.hpp leaves
// this out, to compile sooner.
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>

#if !defined(ESTOC_SIMULATOR)
namespace estoc::arch {

// clang-format off
#define ESTOC_SPARSE_INTO(type, kind, ACC, signs, width, a_at, b_at, meta_at, add_at, k_at, a_type_at, b_type_at, tail_at, ...) \
  asm volatile("{.reg .pred add; setp.ne.b32 add, %" #add_at ", 0;"                                                \
               "wgmma.mma_async.sp.sync.aligned.m64n" #width "k%" #k_at "." type ".%" #a_type_at ".%" #b_type_at   \
               " {%0" ESTOC_ACC_##width(ESTOC_ACC_TEXT) "}, %" #a_at ", %" #b_at ", %" #meta_at ", 0, add" signs   \
               "%" #tail_at ";}"                                                                                   \
               : kind(acc[0]) ESTOC_ACC_##width(ACC)                                                               \
               : "l"(a), "l"(b), "r"(metadata), "r"(static_cast<int>(accumulate)), "n"(64 / sizeof(A)),            \
                 "C"(detail::PtxType<A>::name), "C"(detail::PtxType<B>::name), "C"(Text::transposes));
#define ESTOC_SPARSE(width, ...)                                                  \
  if constexpr (2 * Registers == (width) && std::is_same_v<Value, float>) {       \
    ESTOC_SPARSE_INTO("f32", "+f", ESTOC_FLOAT_ACC, ", 1, 1", width, __VA_ARGS__) \
  } else if constexpr (2 * Registers == (width)) {                                \
    ESTOC_SPARSE_INTO("s32", "+r", ESTOC_INTEGER_ACC, "", width, __VA_ARGS__)     \
  }
// clang-format on

/// As `wgmma`, for K-major operands of 8 or 16 bits, but 64 bytes deep in K, of which A holds 32. Each four of K have 4
/// bits of `metadata`: the places of their two elements, which must differ. For lane l of a warp, with r = l / 4:
///
///   16-bit: if l % 4 < 2, its halves are rows r and r + 8 of the warp's 16, from k = 16 (l % 2) on.
///   8-bit:  it is row r + 8 (l % 2), from k = 32 (l % 4 / 2) on.
template <class A, class B, int Registers, class Value>
ESTOC_DEVICE void wgmma_sparse(Value (&acc)[Registers], std::uint64_t a, std::uint64_t b, std::uint32_t metadata,
                               bool accumulate) {
  static_assert(Registers % 4 == 0 && Registers <= 128, "wgmma's N must be a multiple of 8, from 8 to 256");
  static_assert(sizeof(A) <= 2, "a 2:4-sparse wgmma takes 8-bit or 16-bit types");
  using Text = detail::WgmmaText<A, Major::k, Major::k>;
  ESTOC_WGMMA_WIDTHS(ESTOC_SPARSE)
}

#undef ESTOC_SPARSE
#undef ESTOC_SPARSE_INTO

}  // namespace estoc::arch
#endif

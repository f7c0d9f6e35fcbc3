// wgmma with A in registers (the RS form). arch.hpp leaves it out, so that kernels which do not use it need not parse
// another 64 asm statements.
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>

#if !defined(ESTOC_SIMULATOR)  // The simulator's arch.hpp has these functions.
namespace estoc::arch {
namespace detail {

/// As `WgmmaText`. Registers cannot be transposed, so only B has that operand.
template <class B, Major MajorB>
struct RegisterWgmmaText {
  static constexpr bool wide = sizeof(B) == 2;
  static constexpr char transposes[] = {wide ? ',' : ' ', wide ? '0' + (MajorB == Major::mn) : ' ', 0};
};

}  // namespace detail

ESTOC_DEVICE void pin(std::uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

// clang-format off
#define ESTOC_WGMMA_FROM_REGISTERS(width, a0, a1, a2, a3, ...) \
  ESTOC_WGMMA(width, __VA_ARGS__, "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
// clang-format on

/// As the other `wgmma`, but each warp holds its 16 rows of A as it would for `mma`. A `wgmma_fence` must follow the
/// writes to `a`, which must then stay alive and unchanged until a `wgmma_wait` covers this instruction.
template <class A, class B, Major MajorA = Major::k, Major MajorB = Major::k, int Registers, class Value>
ESTOC_DEVICE void wgmma(Value (&acc)[Registers], const std::uint32_t (&a)[4], std::uint64_t b, bool accumulate) {
  static_assert(Registers % 4 == 0 && Registers <= 128, "wgmma's N must be a multiple of 8, from 8 to 256");
  static_assert(MajorA == Major::k, "an A in registers is K-major");
  static_assert(sizeof(B) == 2 || MajorB == Major::k, "only 16-bit operands can be other than K-major");
  using Text = detail::RegisterWgmmaText<B, MajorB>;
  ESTOC_WGMMA_WIDTHS(ESTOC_WGMMA_FROM_REGISTERS)
}

#undef ESTOC_WGMMA_FROM_REGISTERS

}  // namespace estoc::arch
#endif

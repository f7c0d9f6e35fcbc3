// The warpgroup-wide, asynchronous tensor-core instruction of sm_90a.
#pragma once

#include <cstdint>

#include <estoc/arch/mma.hpp>
#include <estoc/arch/thread.hpp>
#include <estoc/arch/types.hpp>

namespace estoc::arch {
namespace detail {

/// The parts of the instruction that follow from its template arguments, for the "C" constraint.
template <class A, Major MajorA, Major MajorB>
struct WgmmaText {
  // Only 16-bit types can be transposed. The others have no such operands, so their text is blank.
  static constexpr bool wide = sizeof(A) == 2;
  static constexpr char transposes[] = {wide ? ',' : ' ', wide ? '0' + (MajorA == Major::mn) : ' ',  //
                                        wide ? ',' : ' ', wide ? '0' + (MajorB == Major::mn) : ' ', 0};
};

}  // namespace detail

/// Precedes the first wgmma, and any whose registers other code has touched.
ESTOC_DEVICE void wgmma_fence() { asm volatile(ESTOC_NEEDS_SM90A "wgmma.fence.sync.aligned;" ::: "memory"); }

/// wgmma.commit_group: makes one group, for `wgmma_wait`, of the wgmmas since the last commit.
ESTOC_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most `Pending` groups are unfinished.
template <int Pending>
ESTOC_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// No instruction: it keeps nvcc's front end from moving an access to `value` across this point. ptxas does not see it.
ESTOC_DEVICE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
ESTOC_DEVICE void pin(std::int32_t& value) { asm volatile("" : "+r"(value)::"memory"); }
ESTOC_DEVICE void pin(double& value) { asm volatile("" : "+d"(value)::"memory"); }

// Inline PTX must spell out every register. These list the accumulator's after the first, four more for each width.
// clang-format off
#define ESTOC_ACC_8(X) X(1) X(2) X(3)
#define ESTOC_ACC_16(X) ESTOC_ACC_8(X) X(4) X(5) X(6) X(7)
#define ESTOC_ACC_24(X) ESTOC_ACC_16(X) X(8) X(9) X(10) X(11)
#define ESTOC_ACC_32(X) ESTOC_ACC_24(X) X(12) X(13) X(14) X(15)
#define ESTOC_ACC_40(X) ESTOC_ACC_32(X) X(16) X(17) X(18) X(19)
#define ESTOC_ACC_48(X) ESTOC_ACC_40(X) X(20) X(21) X(22) X(23)
#define ESTOC_ACC_56(X) ESTOC_ACC_48(X) X(24) X(25) X(26) X(27)
#define ESTOC_ACC_64(X) ESTOC_ACC_56(X) X(28) X(29) X(30) X(31)
#define ESTOC_ACC_72(X) ESTOC_ACC_64(X) X(32) X(33) X(34) X(35)
#define ESTOC_ACC_80(X) ESTOC_ACC_72(X) X(36) X(37) X(38) X(39)
#define ESTOC_ACC_88(X) ESTOC_ACC_80(X) X(40) X(41) X(42) X(43)
#define ESTOC_ACC_96(X) ESTOC_ACC_88(X) X(44) X(45) X(46) X(47)
#define ESTOC_ACC_104(X) ESTOC_ACC_96(X) X(48) X(49) X(50) X(51)
#define ESTOC_ACC_112(X) ESTOC_ACC_104(X) X(52) X(53) X(54) X(55)
#define ESTOC_ACC_120(X) ESTOC_ACC_112(X) X(56) X(57) X(58) X(59)
#define ESTOC_ACC_128(X) ESTOC_ACC_120(X) X(60) X(61) X(62) X(63)
#define ESTOC_ACC_136(X) ESTOC_ACC_128(X) X(64) X(65) X(66) X(67)
#define ESTOC_ACC_144(X) ESTOC_ACC_136(X) X(68) X(69) X(70) X(71)
#define ESTOC_ACC_152(X) ESTOC_ACC_144(X) X(72) X(73) X(74) X(75)
#define ESTOC_ACC_160(X) ESTOC_ACC_152(X) X(76) X(77) X(78) X(79)
#define ESTOC_ACC_168(X) ESTOC_ACC_160(X) X(80) X(81) X(82) X(83)
#define ESTOC_ACC_176(X) ESTOC_ACC_168(X) X(84) X(85) X(86) X(87)
#define ESTOC_ACC_184(X) ESTOC_ACC_176(X) X(88) X(89) X(90) X(91)
#define ESTOC_ACC_192(X) ESTOC_ACC_184(X) X(92) X(93) X(94) X(95)
#define ESTOC_ACC_200(X) ESTOC_ACC_192(X) X(96) X(97) X(98) X(99)
#define ESTOC_ACC_208(X) ESTOC_ACC_200(X) X(100) X(101) X(102) X(103)
#define ESTOC_ACC_216(X) ESTOC_ACC_208(X) X(104) X(105) X(106) X(107)
#define ESTOC_ACC_224(X) ESTOC_ACC_216(X) X(108) X(109) X(110) X(111)
#define ESTOC_ACC_232(X) ESTOC_ACC_224(X) X(112) X(113) X(114) X(115)
#define ESTOC_ACC_240(X) ESTOC_ACC_232(X) X(116) X(117) X(118) X(119)
#define ESTOC_ACC_248(X) ESTOC_ACC_240(X) X(120) X(121) X(122) X(123)
#define ESTOC_ACC_256(X) ESTOC_ACC_248(X) X(124) X(125) X(126) X(127)
#define ESTOC_ACC_TEXT(i) ", %" #i
#define ESTOC_FLOAT_ACC(i) , "+f"(acc[i])
#define ESTOC_INTEGER_ACC(i) , "+r"(acc[i])

// Each width, and the positions of the ten operands that follow its accumulator.
#define ESTOC_WGMMA_WIDTHS(X) \
  X(8, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13) X(16, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17) \
  X(24, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21) X(32, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25) \
  X(40, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29) X(48, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33) \
  X(56, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37) X(64, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41) \
  X(72, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45) X(80, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49) \
  X(88, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53) X(96, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57) \
  X(104, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61) X(112, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65) \
  X(120, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69) X(128, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73) \
  X(136, 68, 69, 70, 71, 72, 73, 74, 75, 76, 77) X(144, 72, 73, 74, 75, 76, 77, 78, 79, 80, 81) \
  X(152, 76, 77, 78, 79, 80, 81, 82, 83, 84, 85) X(160, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89) \
  X(168, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93) X(176, 88, 89, 90, 91, 92, 93, 94, 95, 96, 97) \
  X(184, 92, 93, 94, 95, 96, 97, 98, 99, 100, 101) X(192, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105) \
  X(200, 100, 101, 102, 103, 104, 105, 106, 107, 108, 109) X(208, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113) \
  X(216, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117) X(224, 112, 113, 114, 115, 116, 117, 118, 119, 120, 121) \
  X(232, 116, 117, 118, 119, 120, 121, 122, 123, 124, 125) X(240, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129) \
  X(248, 124, 125, 126, 127, 128, 129, 130, 131, 132, 133) X(256, 128, 129, 130, 131, 132, 133, 134, 135, 136, 137)

// The instruction of one width. `a_text` and the inputs after it say where A is. wgmma_registers.hpp uses this too.
#define ESTOC_WGMMA_INTO(type, kind, ACC, signs, width, b_at, add_at, k_at, a_type_at, b_type_at, tail_at, a_text, ...) \
  asm volatile("{.reg .pred add; setp.ne.b32 add, %" #add_at ", 0;"                                             \
               "wgmma.mma_async.sync.aligned.m64n" #width "k%" #k_at "." type ".%" #a_type_at ".%" #b_type_at   \
               " {%0" ESTOC_ACC_##width(ESTOC_ACC_TEXT) "}, " a_text ", %" #b_at ", add" signs "%" #tail_at ";}" \
               : kind(acc[0]) ESTOC_ACC_##width(ACC)                                                            \
               : __VA_ARGS__, "l"(b), "r"(static_cast<int>(accumulate)), "n"(32 / sizeof(A)),                   \
                 "C"(detail::PtxType<A>::name), "C"(detail::PtxType<B>::name), "C"(Text::transposes));
#define ESTOC_WGMMA(width, ...)                                                  \
  if constexpr (2 * Registers == (width) && std::is_same_v<Value, float>) {      \
    ESTOC_WGMMA_INTO("f32", "+f", ESTOC_FLOAT_ACC, ", 1, 1", width, __VA_ARGS__) \
  } else if constexpr (2 * Registers == (width)) {                               \
    ESTOC_WGMMA_INTO("s32", "+r", ESTOC_INTEGER_ACC, "", width, __VA_ARGS__)     \
  }
#define ESTOC_WGMMA_FROM_SHARED(width, a_at, p1, p2, p3, p4, p5, p6, ...) \
  ESTOC_WGMMA(width, p1, p2, p3, p4, p5, p6, "%" #a_at, "l"(a))
// clang-format on

/// Starts `acc = a @ b`, or `acc += a @ b`, for a 64-row A and a B of `2 * Registers` columns, both in shared memory
/// and 32 bytes deep in K. The operands are descriptors, and their types are as for `mma`.
template <class A, class B, Major MajorA = Major::k, Major MajorB = Major::k, int Registers, class Value>
ESTOC_DEVICE void wgmma(Value (&acc)[Registers], std::uint64_t a, std::uint64_t b, bool accumulate) {
  static_assert(Registers % 4 == 0 && Registers <= 128, "wgmma's N must be a multiple of 8, from 8 to 256");
  using Text = detail::WgmmaText<A, MajorA, MajorB>;
  ESTOC_WGMMA_WIDTHS(ESTOC_WGMMA_FROM_SHARED)
}

}  // namespace estoc::arch

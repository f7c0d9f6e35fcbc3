// The arithmetic of one warp's 16 rows, which mma.sync and wgmma share.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <estoc/sim/instructions.hpp>

namespace estoc::sim::detail {

constexpr int warp_rows = 16;
/// An operand's extent in K.
constexpr int depth_bytes = 32;
/// Along K. A register holds one double, or as many neighbours as fit in 32 bits.
constexpr int registers_per_row = 8;

/// The bits of floats or, for integer operands, of integers.
using Column = std::array<std::uint32_t, warp_rows>;

/// An operand's rows of M or N, packed. K-major rows follow one another. MN-major ones come in groups of 8, and within
/// a group those 8 are next to each other for each k.
struct PackedOperand {
  const void* data;
  Operand type;
  arch::Major major;
};

/// `acc += a @ b`, in float, or in integers that wrap.
void multiply_add(const PackedOperand& a, const PackedOperand& b, Column* acc, int columns);

/// The element that a lane holds in a register of its accumulator.
template <class Value>
Value& held_by(std::array<Value, warp_rows>* acc, int lane, int index) {
  return acc[8 * (index / 4) + 2 * (lane % 4) + index % 2][lane / 4 + 8 * (index / 2 % 2)];
}

/// The part of a warp's K-major rows of A that a lane holds in one of its four registers.
template <class Register>
Register& held_of_a(Register (&rows)[warp_rows][registers_per_row], int lane, int index) {
  return rows[lane / 4 + 8 * (index % 2)][lane % 4 + 4 * (index / 2)];
}

}  // namespace estoc::sim::detail

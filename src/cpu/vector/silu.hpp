// SiLU on vectors of floats. It follows `activate`, but for an exponential that is within 2 ulps of the library's.
#pragma once

#include <cstdint>

#include "cpu/vector/chunk.hpp"

namespace estoc::detail::cpu {

/// Below -80 it gives about 2e-35, which is as good as 0 to a sigmoid. No multiply-add is fused, so every unit agrees.
template <class Unit>
typename Unit::Vector exponential(typename Unit::Vector x) {
  using Vector = typename Unit::Vector;
  using Integers = decltype(x < 0);
  x = x < -80.0F ? -80.0F : x;
  x = x > 89.0F ? 89.0F : x;
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
  constexpr float rounder = 0x1.8p23F;
  const Vector shifted = x * 1.44269504F + rounder;
  const Vector whole = shifted - rounder;
  // ln 2 in two parts, of which the first is short enough to multiply exactly.
  const Vector rest = x - whole * 0x1.62e4p-1F - whole * 0x1.7f7d1cp-20F;
  Vector series = rest * (1.0F / 5040);
  for (const float coefficient : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1.0F}) {
    series = (series + coefficient) * rest;
  }
  // 2^128 is no float, so one doubling is kept apart.
  const Integers exponent = (__builtin_bit_cast(Integers, shifted) + 126) & 0xff;
  return (series + 1.0F) * 2.0F * __builtin_bit_cast(Vector, exponent << 23);
}

/// In place, on whole vectors.
template <class Unit>
void silu_line(float* values, std::int64_t count) {
  using Vector = typename Unit::Vector;
  for (std::int64_t i = 0; i < count; i += Unit::lanes) {
    const auto x = read<Vector>(values + i);
    const Vector gate = 1.0F / (1.0F + exponential<Unit>(-x));
    const Vector result = gate == 0.0F ? -0.0F : x * gate;
    std::memcpy(values + i, &result, sizeof result);
  }
}

}  // namespace estoc::detail::cpu

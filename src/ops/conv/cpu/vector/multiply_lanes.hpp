// The direct path's micro-kernel. Each lane is a group of its own, so nothing is broadcast.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/chunk.hpp"
#include "ops/conv/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// Takes the rows from `top` on: as many tiles of `Rows` as fit, and then one of fewer.
template <class Unit, int Rows>
[[gnu::noinline, gnu::flatten]] void multiply_lanes_from(const LaneProducts& given, std::int64_t top) {
  using Floats = Chunk<Unit>;
  const LaneProducts products = given;  // The stores cannot change a copy.
  for (; top + Rows <= products.rows; top += Rows) {
    for (std::int64_t lane = 0; lane < products.lanes; lane += Floats::size) {
      std::array<Floats, Rows> sums;
      std::array<const float*, Rows> starts;
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        sums[row] = Floats::all(0);
        starts[row] = products.patch + products.starts[top + row] + lane;
      }
      for (std::int64_t k = 0; k < products.depth; ++k) {
        const Floats factor = Floats::load(products.factors + k * products.lanes + lane);
#pragma GCC unroll 8
        for (int row = 0; row < Rows; ++row)
          sums[row].add_product(Floats::load(starts[row] + products.steps[k]), factor);
      }
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        float* const to = products.sums + (top + row) * products.lanes + lane;
        (products.adds ? sums[row] + Floats::load(to) : sums[row]).store(to);
      }
    }
  }
  if constexpr (Rows > 1) {
    if (top < products.rows) multiply_lanes_from<Unit, Rows - 1>(given, top);
  }
}

template <class Unit>
void multiply_lanes(const LaneProducts& products) {
  // Ten sums hide the latency of two multiply-adds a cycle, and the nine taps of a 3x3 filter make two tiles.
  multiply_lanes_from<Unit, 5>(products, 0);
}

}  // namespace estoc::detail::cpu

// Turns tables of configurations into Hopper kernels.
#pragma once

#include <estoc/kernel/gemm/hopper/kernel.hpp>

#include "ops/gemm/cuda/tables.hpp"

namespace estoc::detail {

inline constexpr Fp8Mainloop double_buffered = Fp8Mainloop::double_buffered;
inline constexpr Fp8Mainloop two_halves = Fp8Mainloop::two_halves;

template <class Table, std::size_t Index>
struct HopperRow {
  using Functor = Unchanged;
  static constexpr HopperGemmConfig config = [] {
    HopperGemmConfig row = Table::configs[Index];
    row.a = row.swapped ? Table::b : Table::a;
    row.b = row.swapped ? Table::a : Table::b;
    row.also_f16 = row.a == DType::bf16;
    return row;
  }();

  static HopperInstance instance() { return instantiate<HopperRow>(); }
};

}  // namespace estoc::detail

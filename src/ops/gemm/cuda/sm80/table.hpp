// Turns tables of configurations into kernels for sm_80 and later.
#pragma once

#include <estoc/kernel/gemm/sm80/kernel.hpp>

#include "ops/gemm/cuda/tables.hpp"

namespace estoc::detail {

/// For few rows or few columns: many small CTAs, each with many loads in flight.
constexpr Sm80GemmConfig small_tiles(Sm80GemmConfig config = {}) {
  config.tile_m = config.tile_n = 32;
  config.warps_m = config.warps_n = 2;
  config.stages = 8;
  config.ctas_per_sm = 3;
  return config;
}

/// The accumulators that await their scales take half the registers, and the stages and their scales must fit in an
/// sm_86's 99 KiB.
constexpr Sm80GemmConfig scaled_tiles(bool widens = false) {
  return {.tile_n = 64, .warps_m = 4, .warps_n = 2, .scaled = true, .widens = widens};
}

template <class Table, std::size_t Index>
struct Sm80Row {
  static constexpr Sm80GemmConfig config = [] {
    Sm80GemmConfig row = Table::configs[Index];
    row.a = Table::a;
    row.b = Table::b;
    return row;
  }();

  static Sm80Instance instance() {
    return {config, sm80_gemm<Sm80GemmShared<Sm80Row>>, sizeof(Sm80GemmShared<Sm80Row>)};
  }
};

}  // namespace estoc::detail

// Turns a table of configurations into kernels and manifest entries.
#pragma once

#include <estoc/kernel/sm80_gemm.hpp>

#include "cuda/entries.hpp"
#include "cuda/sm80/instance.hpp"
#include "cuda/table_rows.hpp"

namespace estoc::detail {

/// For few rows or few columns: many small blocks, each with many loads in flight.
constexpr Sm80GemmConfig small_tiles(Sm80GemmConfig config = {}) {
  config.tile_m = config.tile_n = 32;
  config.warps_m = config.warps_n = 2;
  config.stages = 8;
  config.blocks_per_sm = 3;
  return config;
}

/// Partial sums take half the registers, and the stages and their scales must fit in an sm_86's 99 KiB.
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
};

template <DType A, DType B = A>
struct Types {
  static constexpr DType a = A;
  static constexpr DType b = B;
};

template <class Table>
void add_sm80_table(Manifest& manifest) {
  for_each_row<Sm80Row, Table>([&]<class Row>(Row) {
    add_sm80_instance(manifest, {Row::config, sm80_gemm<Row>, sizeof(Sm80GemmShared<Row>)});
  });
}

}  // namespace estoc::detail

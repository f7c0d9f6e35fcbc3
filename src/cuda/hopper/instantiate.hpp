// Turns a table of configurations into kernels and manifest entries.
#pragma once

#include <estoc/kernel/hopper_instantiate.hpp>

#include "cuda/entries.hpp"
#include "cuda/table_rows.hpp"

namespace estoc::detail {

void add_hopper_instance(Manifest& manifest, const HopperInstance& instance);

template <class Table, std::size_t Index>
struct HopperRow {
  using Functor = Unchanged;
  static constexpr HopperGemmConfig config = [] {
    HopperGemmConfig row = Table::configs[Index];
    row.a = row.swapped ? Table::b : Table::a;
    row.b = row.swapped ? Table::a : Table::b;
    return row;
  }();
};

template <class Table>
void add_table(Manifest& manifest) {
  for_each_row<HopperRow, Table>([&]<class Row>(Row) { add_hopper_instance(manifest, instantiate<Row>()); });
}

}  // namespace estoc::detail

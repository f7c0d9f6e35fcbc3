// Turns a table of configurations into kernels and manifest entries.
#pragma once

#include <iterator>
#include <utility>

#include <estoc/kernel/hopper_gemm.hpp>

#include "cuda/entries.hpp"
#include "cuda/hopper/instance.hpp"

namespace estoc::detail {

template <class Table, std::size_t Index>
struct TableRow {
  static constexpr HopperGemmConfig config = [] {
    HopperGemmConfig row = Table::configs[Index];
    row.a = row.swapped ? Table::b : Table::a;
    row.b = row.swapped ? Table::a : Table::b;
    return row;
  }();
};

template <class Spec>
HopperInstance instantiate() {
  using Shared = HopperGemmShared<Spec>;
  using AScales = typename Shared::AScales;
  using BScales = typename Shared::BScales;
  constexpr HopperGemmConfig config = Spec::config;
  return {.config = config,
          .kernel = hopper_gemm<Spec>,
          .stages = Shared::stages,
          .shared_bytes = shared_bytes_of<Shared>(),
          .inbox_size = Shared::inbox_size,
          .partial_sum_bytes = sizeof(typename Shared::Partial),
          .a_box = Shared::ATile::box(config.cluster_n),
          .b_box = Shared::BTile::box(config.cluster_m),
          .d_box = Shared::Store::Slice::box(),
          .a_scale_box = AScales::suits_tma ? AScales::box : Box{},
          .b_scale_box = BScales::suits_tma ? BScales::box : Box{}};
}

template <class Table, std::size_t... Indices>
void add_rows(Manifest& manifest, std::index_sequence<Indices...> /*rows*/) {
  (add_hopper_instance(manifest, instantiate<TableRow<Table, Indices>>()), ...);
}

/// `Table` has `configs`, and the types `a` and `b` of the caller's operands.
template <class Table>
void add_table(Manifest& manifest) {
  add_rows<Table>(manifest, std::make_index_sequence<std::size(Table::configs)>{});
}

}  // namespace estoc::detail

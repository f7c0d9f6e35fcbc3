#pragma once

#include "ops/attention/cuda/kernels.hpp"
#include "ops/attention/cuda/row_io.hpp"
#include "ops/attention/cuda/softmax.hpp"

namespace estoc::detail {

/// A warp's softmax over one tile in Hopper's forward kernel, from its dot products to its stores.
template <class Kernel>
struct TileSoftmax {
  using Output = typename Kernel::Output;

  ESTOC_DEVICE TileSoftmax(const HopperForwardParams& params, typename Kernel::PostedTile posted)
      : tile(posted), online(params.scales.softcap > 0 ? params.scales.softcap : params.scales.scale) {}

  /// For any step. Returns the factors for the output so far.
  ESTOC_DEVICE RowValues<> weigh(const HopperForwardParams& params, int first_row, typename Kernel::Scores& scores,
                                 int step, bool is_masked) {
    if (params.scales.softcap > 0) cap_scores_quickly(scores, params.scales.scale_over_cap);
    if (is_masked) hide_outside_band(scores, *tile, {params.tiling, first_row}, step * Kernel::step_keys);
    return online.update(scores);
  }

  /// All that the stores need but the output itself.
  struct Ending {
    RowValues<> factors;
    RowValues<std::byte*> rows;
    bool is_piece;
  };

  ESTOC_DEVICE Ending finish(const HopperForwardParams& params, int first_row, bool writes_lse = true) const {
    const TokenTile own = *tile;
    const LaneRows rows(params.tiling, first_row);
    const auto [factors, lse] = online.finish(params.problem.sinks, own, rows);
    const Destination to(params, own);
    if (writes_lse && to.arrays.lse.present()) {
      const RowValues<std::byte*> places = rows.in(to.arrays.lse, to.place, to.first_head, own.tokens);
      ESTOC_UNROLL
      for (int i = 0; i < 2; ++i) {
        if (places[i] != nullptr && lane_index() % 4 == 0) *reinterpret_cast<float*>(places[i]) = lse[i];
      }
    }
    return {factors, rows.in(to.arrays.o, to.place, to.first_head, own.tokens), own.piece >= 0};
  }

  /// For the output's columns from `first` on.
  ESTOC_DEVICE static void store(const HopperForwardParams& params, const Output& o, const Ending& ending,
                                 int first = 0) {
    if (__all_sync(~0U, ending.rows[0] == nullptr) != 0) return;
    const bool in_f32 = __any_sync(~0U, ending.is_piece) != 0 || params.output.o.type == DType::f32;
    store_accumulator<typename Kernel::Element>(in_f32, params.output.o.columns, ending.rows, first, o, ending.factors);
  }

  typename Kernel::PostedTile tile;
  OnlineSoftmax<true> online;
};

}  // namespace estoc::detail

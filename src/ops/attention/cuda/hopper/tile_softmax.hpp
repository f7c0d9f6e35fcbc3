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

  /// Writes lse, and returns the factors that normalise the output.
  ESTOC_DEVICE RowValues<> finish(const HopperForwardParams& params, int first_row) const {
    const TokenTile own = *tile;
    const LaneRows rows(params.tiling, first_row);
    const auto [factors, lse] = online.finish(params.problem.sinks, own, rows);
    const Destination to(params, own);
    if (to.arrays.lse.present()) {
      const RowValues<std::byte*> places = rows.in(to.arrays.lse, to.place, to.first_head, own.tokens);
      ESTOC_UNROLL
      for (int i = 0; i < 2; ++i) {
        if (places[i] != nullptr && lane_index() % 4 == 0) *reinterpret_cast<float*>(places[i]) = lse[i];
      }
    }
    return factors;
  }

  /// For the output's columns from `first` on.
  ESTOC_DEVICE void store(const HopperForwardParams& params, int first_row, const Output& o, const RowValues<>& factors,
                          int first = 0) const {
    const TokenTile own = *tile;
    const Destination to(params, own);
    const LaneRows rows(params.tiling, first_row);
    store_accumulator<typename Kernel::Element>(to.arrays.o, rows.in(to.arrays.o, to.place, to.first_head, own.tokens),
                                                first, o, factors);
  }

  typename Kernel::PostedTile tile;
  OnlineSoftmax<true> online;
};

}  // namespace estoc::detail

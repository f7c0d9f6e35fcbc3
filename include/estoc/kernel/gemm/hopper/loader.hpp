// The producer's side of the pipeline: one thread fills the stages by TMA.
#pragma once

#include <estoc/kernel/gemm/hopper/group_loader.hpp>
#include <estoc/kernel/gemm/hopper/operand_load.hpp>
#include <estoc/kernel/gemm/hopper/scale_loader.hpp>

namespace estoc::detail {

/// For one work tile. An `OperandLoad` issues the TMA instructions of one operand's K tile.
template <class Shared>
class TmaLoader {
  using Tiling = typename Shared::Tiling;
  using TileScheduler = typename Shared::TileScheduler;
  static constexpr bool swapped = Shared::config.swapped;
  static constexpr bool can_gather = Shared::config.can_gather();

 public:
  ESTOC_DEVICE TmaLoader(const TileScheduler& scheduler, const WorkTile& tile)
      : params_(scheduler.params(tile)),
        tile_(tile),
        a_(params_.a, range(!swapped, tile.corner.row, scheduler.row_end(tile)), Tiling::a_multicast()),
        b_(params_.b, range(swapped, tile.corner.column, scheduler.column_end(tile)), Tiling::b_multicast()),
        scales_(params_, tile) {}

  /// Brings the first K tiles as far as L2, while the previous kernel may still be running.
  ESTOC_DEVICE void prefetch() const {
    a_.prefetch_map();
    b_.prefetch_map();
    scales_.prefetch_maps();
    params_.pdl.for_each_k_tile(
        tile_,
        [&](int k_tile) {
          a_.prefetch(k_tile);
          scales_.prefetch_a(k_tile);
        },
        [&](int k_tile) {
          b_.prefetch(k_tile);
          scales_.prefetch_b(k_tile);
        });
  }

  ESTOC_DEVICE void load(Shared& shared, typename Shared::Ring::Producer& pipeline) const {
    // The weights are the caller's B, and the tokens its A.
    const auto load_side = [&](bool weights, int stage, int k_tile) {
      const arch::Eviction eviction = weights ? params_.weight_eviction : arch::Eviction::normal;
      if (weights == swapped) a_.load(shared.tiles[stage].a, k_tile, pipeline.landing(stage), eviction);
      if (weights != swapped) b_.load(shared.tiles[stage].b, k_tile, pipeline.landing(stage), eviction);
    };
    const KRange& k_tiles = tile_.share.k_tiles;
    int preloaded = k_tiles.begin;
    if (TileScheduler::is_first(tile_)) {
      // Constant weights can fill the empty stages before the previous kernel has ended.
      const int stages = estoc::min(estoc::min(Shared::stages, k_tiles.count()), params_.pdl.preloaded_k_tiles);
      ESTOC_NO_UNROLL
      for (int stage = 0; stage < stages && Shared::dense; ++stage) load_side(true, stage, preloaded++);
      arch::wait_for_previous_kernel();
    }
    ESTOC_NO_UNROLL
    for (int k_tile = k_tiles.begin; k_tile < k_tiles.end; ++k_tile) {
      const int stage = pipeline.acquire();
      arch::Barrier& landed = pipeline.expect_bytes(stage, a_.bytes() + b_.bytes() + scales_.bytes());
      if (k_tile >= preloaded) load_side(true, stage, k_tile);
      load_side(false, stage, k_tile);
      scales_.load(shared, stage, k_tile, landed);
    }
  }

 private:
  /// Tokens that are gathered leave nothing to TMA.
  [[nodiscard]] ESTOC_DEVICE OperandRange range(bool tokens, int first, int end) const {
    if (can_gather && tokens && params_.token_rows.present()) end = first;
    return {tile_.corner.batch, first, end, params_.half_offset, tile_.first_k, tile_.end_k};
  }

  const HopperGemmParams& params_;
  const WorkTile& tile_;
  OperandLoad<typename Shared::ABoxes> a_;
  std::conditional_t<Shared::config.quantizes, NoLoad, OperandLoad<typename Shared::BBoxes>> b_;
  std::conditional_t<Shared::config.prepacked(), GroupLoader<Shared>, ScaleLoader<Shared>> scales_;
};

}  // namespace estoc::detail

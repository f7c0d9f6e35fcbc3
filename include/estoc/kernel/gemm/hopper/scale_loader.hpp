// Bringing FP8's scales into the pipeline's stages: by TMA where their strides suit it, and else by cp.async.
#pragma once

#include <estoc/kernel/gemm/block_scales.hpp>
#include <estoc/kernel/gemm/hopper/config.hpp>

namespace estoc::detail {

/// For one work tile. In a kernel without scales, everything here compiles to nothing.
template <class Shared>
class ScaleLoader {
  using AScales = typename Shared::AScales;
  using BScales = typename Shared::BScales;
  static constexpr bool scaled = Shared::config.scaled();

 public:
  ESTOC_DEVICE ScaleLoader(const HopperGemmParams& params, const WorkTile& tile) : params_(params), tile_(tile) {}

  /// That land in each stage by TMA.
  [[nodiscard]] ESTOC_DEVICE int bytes() const {
    return (a_by_tma() ? AScales::bytes : 0) + (b_by_tma() ? BScales::bytes : 0);
  }

  ESTOC_DEVICE void prefetch_maps() const {
    if (a_by_tma()) arch::prefetch_tensor_map(params_.a_scale_map);
    if (b_by_tma()) arch::prefetch_tensor_map(params_.b_scale_map);
  }

  ESTOC_DEVICE void prefetch_a(int k_tile) const {
    if (a_by_tma()) arch::tma_prefetch(params_.a_scale_map, a_origin(k_tile));
  }

  ESTOC_DEVICE void prefetch_b(int k_tile) const {
    if (b_by_tma()) arch::tma_prefetch(params_.b_scale_map, b_origin(k_tile));
  }

  /// By the thread that loads the operands.
  ESTOC_DEVICE void load(Shared& shared, int stage, int k_tile, arch::Barrier& landed) const {
    if (a_by_tma()) arch::tma_load(&shared.a_scales[stage], params_.a_scale_map, a_origin(k_tile), landed);
    if (b_by_tma()) arch::tma_load(&shared.b_scales[stage], params_.b_scale_map, b_origin(k_tile), landed);
  }

  /// The scales that TMA does not load, by the first `params.gatherers` lanes of a warp of their own.
  ESTOC_DEVICE void gather(Shared& shared, typename Shared::Ring::Producer& pipeline) const {
    const arch::BoxOrigin& corner = tile_.corner;
    const int gap = Shared::config.gated_or_quantized ? params_.half_offset - Shared::config.tile_n / 2 : 0;
    const typename AScales::Gatherer a(params_.a_scales, corner.batch, corner.row, 0, !a_by_tma());
    const typename BScales::Gatherer b(params_.b_scales, corner.batch, corner.column, gap,
                                       !b_by_tma() && !Shared::config.quantizes);
    if (Shared::TileScheduler::is_first(tile_)) {
      // A posted tile arrives only once the previous kernel has ended, which is too late to prefetch.
      if constexpr (Shared::dense) {
        params_.pdl.for_each_k_tile(
            tile_, [&](int k_tile) { a.prefetch(k_tile); }, [&](int k_tile) { b.prefetch(k_tile); });
      }
      arch::wait_for_previous_kernel();
    }
    ESTOC_NO_UNROLL
    for (int k_tile = tile_.share.k_tiles.begin; k_tile < tile_.share.k_tiles.end; ++k_tile) {
      const int stage = pipeline.acquire();
      a.copy(shared.a_scales[stage], k_tile);
      b.copy(shared.b_scales[stage], k_tile);
      pipeline.expect_copies(stage);
    }
  }

 private:
  [[nodiscard]] ESTOC_DEVICE bool a_by_tma() const { return scaled && AScales::suits_tma && params_.a_scales_by_tma; }
  [[nodiscard]] ESTOC_DEVICE bool b_by_tma() const { return scaled && BScales::suits_tma && params_.b_scales_by_tma; }

  // A map of scales has a row for each K tile.
  [[nodiscard]] ESTOC_DEVICE arch::BoxOrigin a_origin(int k_tile) const {
    return {tile_.corner.row - AScales::skew(tile_.corner.row), k_tile, tile_.corner.batch};
  }
  [[nodiscard]] ESTOC_DEVICE arch::BoxOrigin b_origin(int k_tile) const {
    return {tile_.corner.column, k_tile, tile_.corner.batch};
  }

  const HopperGemmParams& params_;
  const WorkTile& tile_;
};

}  // namespace estoc::detail

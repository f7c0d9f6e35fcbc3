// Bringing FP8's scales into the pipeline's stages by TMA, where their strides suit it. gatherer.hpp brings the others.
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

  [[nodiscard]] ESTOC_DEVICE bool a_by_tma() const { return scaled && AScales::suits_tma && params_.a_scales_by_tma; }
  [[nodiscard]] ESTOC_DEVICE bool b_by_tma() const { return scaled && BScales::suits_tma && params_.b_scales_by_tma; }

 private:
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

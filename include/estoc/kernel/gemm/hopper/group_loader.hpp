// Bringing a prepacked weight's scales and zero points, or its metadata, into the pipeline's stages, by TMA.
#pragma once

#include <estoc/arch/arch.hpp>
#include <estoc/kernel/gemm/hopper/config.hpp>

namespace estoc::detail {

/// Those of one K tile: a line of `Rows` for each group that it touches. Scales of one byte, and zero points of
/// four bits, fill half of their array.
template <int Rows, int MostGroups>
struct StagedGroups {
  alignas(128) std::uint16_t scales[MostGroups * Rows];
  alignas(128) std::uint8_t zeros[MostGroups * Rows];
};

/// For one work tile, in the place of a `ScaleLoader`.
template <class Shared>
class GroupLoader {
  static constexpr bool ragged_columns = Shared::config.ragged_columns();

 public:
  ESTOC_DEVICE GroupLoader(const HopperGemmParams& params, const WorkTile& tile)
      : params_(params), groups_(params.weight_groups), tile_(tile) {}

  [[nodiscard]] ESTOC_DEVICE int bytes() const { return groups_.bytes; }

  ESTOC_DEVICE void prefetch_maps() const {
    arch::prefetch_tensor_map(params_.a_scale_map);
    if (groups_.has_zeros) arch::prefetch_tensor_map(params_.b_scale_map);
  }

  ESTOC_DEVICE void prefetch_a(int k_tile) const {
    arch::tma_prefetch(params_.a_scale_map, origin(k_tile));
    if (groups_.has_zeros) arch::tma_prefetch(params_.b_scale_map, origin_of_zeros(k_tile));
  }

  ESTOC_DEVICE void prefetch_b(int /*k_tile*/) const {}

  ESTOC_DEVICE void load(Shared& shared, int stage, int k_tile, arch::Barrier& landed) const {
    auto& staged = shared.a_scales[stage];
    arch::tma_load(staged.scales, params_.a_scale_map, origin(k_tile), landed);
    if (groups_.has_zeros) arch::tma_load(staged.zeros, params_.b_scale_map, origin_of_zeros(k_tile), landed);
  }

 private:
  [[nodiscard]] ESTOC_DEVICE arch::BoxOrigin origin(int k_tile) const {
    // A map has a line for each group or, if the gate is half of the rows, for each half of each group.
    const int lines = ragged_columns && params_.epilogue.gated_in_halves() ? 2 : 1;
    return {tile_.corner.row, lines * groups_.group_of(k_tile * Shared::Tiling::tile_k), tile_.corner.batch};
  }

  /// Their map counts bytes, since TMA has no smaller element.
  [[nodiscard]] ESTOC_DEVICE arch::BoxOrigin origin_of_zeros(int k_tile) const {
    arch::BoxOrigin box = origin(k_tile);
    constexpr bool may_pair = Shared::config.code_bits == 4 && !Shared::config.promotes();
    if (may_pair && groups_.paired_zeros) box.column >>= 1;
    return box;
  }

  const HopperGemmParams& params_;
  const WeightGroups& groups_;
  const WorkTile& tile_;
};

}  // namespace estoc::detail

// The producer warps that bring by cp.async what TMA cannot: rows that an index picks, and scales of any strides.
#pragma once

#include <estoc/kernel/gemm/hopper/scale_loader.hpp>
#include <estoc/tile/tile_cursor.hpp>

namespace estoc::detail {

/// One warp's share of a work tile's tokens. The warps take runs of 32 rows in turns, and each lane knows where one row
/// of each run comes from. Eight lanes copy 128 bytes of a row, so that each request is for a whole line.
template <class Shared>
class RowGatherer {
  static constexpr bool swapped = Shared::config.swapped;
  using Tile = std::conditional_t<swapped, decltype(Shared::Stage::b), decltype(Shared::Stage::a)>;
  static constexpr int run_pitch = Shared::config.gatherer_warps() * warp_threads;
  static constexpr int runs = ceil_div(Tile::rows, run_pitch);
  static constexpr int piece_bytes = 16;
  static constexpr int piece_columns = piece_bytes / sizeof(typename Tile::Element);
  static constexpr int lanes_per_row = Tile::slab_columns / piece_columns;
  static constexpr int rows_per_copy = warp_threads / lanes_per_row;

 public:
  ESTOC_DEVICE RowGatherer(const HopperGemmParams& params, const WorkTile& tile, int warp)
      : params_(params),
        first_slot_(warp * warp_threads),
        own_(warp * warp_threads + lane_index() / lanes_per_row, own_column()) {
    if constexpr (Shared::config.scaled()) first_slot_ += Shared::AScales::skew(tile.corner.row);
    const int first = swapped ? tile.corner.column : tile.corner.row;
    rows_ = params.token_rows.present() ? estoc::min(tile.row_end - first, Tile::rows) - warp * warp_threads : 0;
    ESTOC_UNROLL
    for (int run = 0; run < runs; ++run) {
      const int row = run * run_pitch + lane_index();
      sources_[run] = row < rows_ ? static_cast<int>(params.token_rows[first + warp * warp_threads + row]) : -1;
    }
  }

  ESTOC_DEVICE void copy(Shared& shared, int stage, int k_tile) const {
    ESTOC_UNROLL
    for (int run = 0; run < runs; ++run) {
      if (run * run_pitch >= rows_) break;
      if constexpr (swapped) {
        copy_run(shared.tiles[stage].b, run, k_tile);
      } else {
        copy_run(shared.tiles[stage].a, run, k_tile);
        if constexpr (Shared::config.scaled()) copy_scale(shared.a_scales[stage], run, k_tile);
      }
    }
  }

 private:
  ESTOC_DEVICE static int own_column() { return lane_index() % lanes_per_row * piece_columns; }

  /// K is a whole number of pieces. Past it, and in a row of padding, cp.async reads nothing and writes zeros.
  ESTOC_DEVICE void copy_run(Tile& tile, int run, int k_tile) const {
    const int k = k_tile * Tile::columns + own_column();
    const std::byte* const first_row = params_.tokens.at(0, 0, k);
    ESTOC_UNROLL
    for (int row = 0; row < estoc::min(Tile::rows, warp_threads); row += rows_per_copy) {
      if (Tile::rows <= warp_threads && row >= rows_) break;
      const int source = __shfl_sync(~0U, sources_[run], row + lane_index() / lanes_per_row);
      const std::byte* const from = first_row + std::int64_t{source} * params_.tokens.mn_stride;
      ESTOC_UNROLL
      for (int slab = 0; slab < Tile::columns / Tile::slab_columns; ++slab) {
        const bool exists = source >= 0 && k + slab * Tile::slab_columns < params_.depth;
        arch::copy_async<piece_bytes>(&own_.in(tile, run * run_pitch + row, slab * Tile::slab_columns),
                                      from + slab * Tile::swizzle_bytes, exists ? piece_bytes : 0);
      }
    }
  }

  template <class Staged>
  ESTOC_DEVICE void copy_scale(Staged& staged, int run, int k_tile) const {
    const ScaleSource& scales = params_.a_scales;
    arch::copy_async<sizeof(float)>(staged.values + first_slot_ + run * run_pitch + lane_index(),
                                    first_scale(scales, 0, estoc::max(sources_[run], 0)) + scales.k.offset(k_tile),
                                    sources_[run] < 0 ? 0 : sizeof(float));
  }

  const HopperGemmParams& params_;
  int first_slot_;  // Of this warp's scales, in a stage.
  TileCursor<Tile> own_;
  int rows_;  // From this warp's first on.
  int sources_[runs];
};

/// A work tile's FP8 scales that neither TMA nor a `RowGatherer` brings, by the first warp.
template <class Shared>
class ScaleGatherer {
 public:
  ESTOC_DEVICE ScaleGatherer(const HopperGemmParams& params, const WorkTile& tile, int warp)
      : a_(params.a_scales, tile.corner.batch, tile.corner.row, 0,
           warp == 0 && !ScaleLoader<Shared>(params, tile).a_by_tma() && !(can_gather && params.token_rows.present())),
        b_(params.b_scales, tile.corner.batch, tile.corner.column,
           Shared::config.gated_or_quantized ? params.half_offset - Shared::config.tile_n / 2 : 0,
           warp == 0 && !ScaleLoader<Shared>(params, tile).b_by_tma() && !Shared::config.quantizes) {}

  ESTOC_DEVICE void prefetch(const PdlPrefetch& pdl, const WorkTile& tile) const {
    pdl.for_each_k_tile(
        tile, [&](int k_tile) { a_.prefetch(k_tile); }, [&](int k_tile) { b_.prefetch(k_tile); });
  }

  ESTOC_DEVICE void copy(Shared& shared, int stage, int k_tile) const {
    a_.copy(shared.a_scales[stage], k_tile);
    b_.copy(shared.b_scales[stage], k_tile);
  }

 private:
  static constexpr bool can_gather = Shared::config.can_gather();

  typename Shared::AScales::Gatherer a_;
  typename Shared::BScales::Gatherer b_;
};

/// In the place of either, in a kernel that never needs it.
struct NoGatherer {
  ESTOC_DEVICE NoGatherer(const HopperGemmParams& /*params*/, const WorkTile& /*tile*/, int /*warp*/) {}
  template <class Shared>
  ESTOC_DEVICE static void copy(Shared& /*shared*/, int /*stage*/, int /*k_tile*/) {}
};

/// By the first `params.gatherers` threads of the gatherer warps, of which this is number `warp`.
template <class Shared>
ESTOC_DEVICE void gather_tile(const HopperGemmParams& params, const WorkTile& tile, int warp, Shared& shared,
                              typename Shared::Ring::Producer& pipeline) {
  const std::conditional_t<Shared::config.scaled(), ScaleGatherer<Shared>, NoGatherer> scales(params, tile, warp);
  if (Shared::TileScheduler::is_first(tile)) {
    // A posted tile arrives only once the previous kernel has ended, which is too late to prefetch.
    if constexpr (Shared::dense) scales.prefetch(params.pdl, tile);
    arch::wait_for_previous_kernel();
  }
  const std::conditional_t<Shared::config.can_gather(), RowGatherer<Shared>, NoGatherer> rows(params, tile, warp);
  ESTOC_NO_UNROLL
  for (int k_tile = tile.share.k_tiles.begin; k_tile < tile.share.k_tiles.end; ++k_tile) {
    const int stage = pipeline.acquire();
    rows.copy(shared, stage, k_tile);
    scales.copy(shared, stage, k_tile);
    pipeline.expect_copies(stage);
  }
}

}  // namespace estoc::detail

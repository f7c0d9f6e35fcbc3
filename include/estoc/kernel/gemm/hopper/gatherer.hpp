// The producer warps that bring by cp.async what TMA cannot: rows that an index picks, and scales of any strides.
#pragma once

#include <estoc/kernel/gemm/hopper/scale_loader.hpp>
#include <estoc/tile/tile_cursor.hpp>

namespace estoc::detail {

/// One warp's share of a work tile's tokens. Eight lanes copy 128 bytes of a row, so that each request is for a whole
/// line, and the warps take four rows each in turn. A lane keeps the source of each of its copies in a register:
/// shuffles wait behind wgmma's reads of shared memory, and one for each copy would halve the kernel's speed.
template <class Shared>
class RowGatherer {
  static constexpr bool swapped = Shared::config.swapped;
  static constexpr bool scaled = Shared::config.scaled();
  using Tile = std::conditional_t<swapped, decltype(Shared::Stage::b), decltype(Shared::Stage::a)>;
  static constexpr int piece_bytes = 16;
  static constexpr int piece_columns = piece_bytes / sizeof(typename Tile::Element);
  static constexpr int lanes_per_row = Tile::slab_columns / piece_columns;
  static constexpr int rows_per_copy = warp_threads / lanes_per_row;
  static constexpr int copy_pitch = Shared::config.gatherer_warps() * rows_per_copy;
  static constexpr int copies = Tile::rows / copy_pitch;
  /// A run is as many copies as have a row for each lane, which reads that row's number and its scales.
  static constexpr int copies_per_run = warp_threads / rows_per_copy;
  static constexpr int runs = ceil_div(copies, copies_per_run);
  static_assert(!scaled || !swapped, "gathered scales are staged only for the rows of a tile");

 public:
  ESTOC_DEVICE RowGatherer(const HopperGemmParams& params, const WorkTile& tile, int warp)
      : params_(params), own_(warp * rows_per_copy + lane_index() / lanes_per_row, own_column()) {
    const int first = swapped ? tile.corner.column : tile.corner.row;
    const int own_row = lane_index() / rows_per_copy * copy_pitch + warp * rows_per_copy + lane_index() % rows_per_copy;
    rows_ = estoc::min(tile.row_end - first, Tile::rows);
    int numbers[runs];
    ESTOC_UNROLL
    for (int run = 0; run < runs; ++run) {
      const int row = own_row + run * copies_per_run * copy_pitch;
      numbers[run] = row < rows_ ? static_cast<int>(params.token_rows[first + row]) : -1;
      if constexpr (scaled) scales_[run] = numbers[run] < 0 ? nullptr : first_scale(params.a_scales, 0, numbers[run]);
    }
    ESTOC_UNROLL
    for (int i = 0; i < copies; ++i) {
      sources_[i] = __shfl_sync(~0U, numbers[i / copies_per_run],
                                i % copies_per_run * rows_per_copy + lane_index() / lanes_per_row);
    }
    if constexpr (scaled) scale_slot_ = own_row + Shared::AScales::skew(first);
  }

  ESTOC_DEVICE void copy(Shared& shared, int stage, int k_tile) {
    if constexpr (swapped) {
      copy_rows(shared.tiles[stage].b, k_tile);
    } else {
      copy_rows(shared.tiles[stage].a, k_tile);
    }
    if constexpr (scaled) {
      const std::int64_t offset = params_.a_scales.k.offset(k_tile);
      ESTOC_UNROLL
      for (int run = 0; run < runs; ++run) {
        const bool exists = scales_[run] != nullptr;
        arch::copy_async<sizeof(float)>(shared.a_scales[stage].values + scale_slot_ + run * copies_per_run * copy_pitch,
                                        exists ? scales_[run] + offset : &unit_scale);
      }
    }
  }

 private:
  ESTOC_DEVICE static int own_column() { return lane_index() % lanes_per_row * piece_columns; }

  /// K is a whole number of pieces. Past it, and in a row of padding, cp.async reads nothing and writes zeros.
  ESTOC_DEVICE void copy_rows(Tile& tile, int k_tile) {
    constexpr int copies_per_check = ceil_div(copies, 4);
    const int k = k_tile * Tile::columns + own_column();
    const std::byte* const first_row = params_.tokens.data + std::int64_t{k} * sizeof(typename Tile::Element);
    ESTOC_UNROLL
    for (int i = 0; i < copies; ++i) {
      if (i % copies_per_check == 0 && i * copy_pitch >= rows_) break;
      arch::pin(sources_[i]);  // Or the compiler keeps each row's offset, in twice the registers.
      const std::byte* const from = first_row + std::int64_t{sources_[i]} * params_.tokens.mn_stride;
      ESTOC_UNROLL
      for (int slab = 0; slab < Tile::columns / Tile::slab_columns; ++slab) {
        const bool exists = sources_[i] >= 0 && k + slab * Tile::slab_columns < params_.depth;
        arch::copy_async<piece_bytes>(&own_.in(tile, i * copy_pitch, slab * Tile::slab_columns),
                                      from + slab * Tile::swizzle_bytes, exists ? piece_bytes : 0);
      }
    }
  }

  const HopperGemmParams& params_;
  TileCursor<Tile> own_;
  int rows_;
  int sources_[copies];
  const float* scales_[runs] = {};  // In the first K tile.
  int scale_slot_ = 0;
};

/// By the first `params.gatherers` threads of the gatherer warps, of which this is number `warp`. The first warp also
/// brings the scales that TMA does not.
template <class Shared>
ESTOC_DEVICE void gather_tile(const HopperGemmParams& params, const WorkTile& tile, int warp, Shared& shared,
                              typename Shared::Ring::Producer& pipeline) {
  constexpr HopperGemmConfig config = Shared::config;
  const auto for_each_k_tile = [&](auto copy) {
    ESTOC_NO_UNROLL
    for (int k_tile = tile.share.k_tiles.begin; k_tile < tile.share.k_tiles.end; ++k_tile) {
      const int stage = pipeline.acquire();
      copy(stage, k_tile);
      pipeline.expect_copies(stage);
    }
  };
  const bool is_first = Shared::TileScheduler::is_first(tile);
  if (is_first && !Shared::dense) arch::wait_for_previous_kernel();

  if constexpr (!config.scaled()) {
    RowGatherer<Shared> rows(params, tile, warp);
    for_each_k_tile([&](int stage, int k_tile) { rows.copy(shared, stage, k_tile); });
  } else {
    const ScaleLoader<Shared> by_tma(params, tile);
    const arch::BoxOrigin& corner = tile.corner;
    const typename Shared::BScales::Gatherer b(params.b_scales, corner.batch, corner.column,
                                               config.gated_or_quantized ? params.half_offset - config.tile_n / 2 : 0,
                                               warp == 0 && !by_tma.b_by_tma() && !config.quantizes);
    // Two loops, since a producer has too few registers for both kinds of A's gatherer.
    if constexpr (config.copies_rows()) {
      if (params.token_rows.present()) {
        RowGatherer<Shared> rows(params, tile, warp);
        return for_each_k_tile([&](int stage, int k_tile) {
          rows.copy(shared, stage, k_tile);
          b.copy(shared.b_scales[stage], k_tile);
        });
      }
    }
    const typename Shared::AScales::Gatherer a(params.a_scales, corner.batch, corner.row,
                                               config.ragged_columns() ? params.half_offset - config.tile_m / 2 : 0,
                                               !by_tma.a_by_tma());
    // A posted tile arrives only once the previous kernel has ended, which is too late to prefetch.
    if (is_first && Shared::dense) {
      params.pdl.for_each_k_tile(
          tile, [&](int k_tile) { a.prefetch(k_tile); }, [&](int k_tile) { b.prefetch(k_tile); });
      arch::wait_for_previous_kernel();
    }
    for_each_k_tile([&](int stage, int k_tile) {
      a.copy(shared.a_scales[stage], k_tile);
      b.copy(shared.b_scales[stage], k_tile);
    });
  }
}

}  // namespace estoc::detail

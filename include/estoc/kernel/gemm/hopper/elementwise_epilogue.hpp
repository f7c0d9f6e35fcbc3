// The epilogue of a D whose elements depend only on their own accumulators, or else on two that `GatedRows` joins.
#pragma once

#include <estoc/kernel/common/split_k.hpp>
#include <estoc/kernel/gemm/hopper/gated_rows.hpp>
#include <estoc/kernel/gemm/hopper/warp_output.hpp>

namespace estoc::detail {

/// One consumer warp's epilogue of one work tile. FP8's wgmmas write other registers than the accumulators, so there a
/// finished half is stored while a wgmma is in flight: the last half during the next tile's first wgmma.
template <class Shared>
class ElementwiseEpilogue {
  using Acc = typename Shared::Acc;
  using Accs = typename Shared::Accs;
  using Functor = typename Shared::Functor;
  using TileScheduler = typename Shared::TileScheduler;
  static constexpr HopperGemmConfig config = Shared::config;
  static constexpr int halves = config.halves();
  static constexpr bool defers_stores = config.scaled();
  static constexpr bool scales_rows = config.fast && !config.prepacked();
  static constexpr bool scales_tokens = config.scales_tokens();
  static constexpr Ragged ragged = !config.grouped() ? Ragged::no : config.swapped ? Ragged::columns : Ragged::rows;
  static constexpr bool stops_early = config.column_step() > 0;
  static constexpr bool can_slice = config.can_slice();
  static constexpr bool has_functor = !std::is_same_v<Functor, Unchanged>;
  static constexpr bool has_spare_registers =
      !config.promotes() && (Shared::Roles::shifts_registers || config.widens());
  using Output = WarpOutput<typename Shared::Staging, Acc, halves>;

 public:
  /// What a warp keeps from one tile to the next.
  struct Carry {
    WorkTile tile{};
    bool unstored = false;  // That tile's last half.
  };

  /// Comes before the mainloop, and starts the loads that it can hide.
  ESTOC_DEVICE ElementwiseEpilogue(const TileScheduler& scheduler, const WorkTile& tile, Shared& shared, int warp,
                                   Carry& carry)
      : scheduler_(scheduler), tile_(tile), shared_(shared), warp_(warp), carry_(carry), output_(output_of(tile)) {
    const EpilogueParams& params = output_.epilogue;
    only_rounds_ = !scheduler.is_idle(tile, warpgroup_row(warp)) && !has_functor && params.plain &&
                   output_.takes(StorePath::tma_16bit) && scheduler.is_whole(tile);
    if (params.prefetches_c) prefetch_rows(params.c.matrix, output_.place, halves * Acc::columns);
    if (has_spare_registers && !params.plain) ops_.load_terms(params, output_.places());
    if constexpr (scales_rows) load_scales();
  }

  /// The same for what an author's functor reads.
  ESTOC_DEVICE void start_functor(const Functor& functor) { fused_.before_mainloop(functor, output_.place); }

  ESTOC_DEVICE void store_previous_tile(const Accs& acc) const {
    if (defers_stores && carry_.unstored) output_of(carry_.tile).store_half(acc, halves - 1);
  }

  ESTOC_DEVICE void store_first_half(const Accs& acc) const {
    if (halves == 2 && only_rounds_) output_.store_half(acc, 0);
  }

  ESTOC_DEVICE void finish(Accs& acc, const Functor& functor) {
    if constexpr (stops_early) output_.staging.finish();  // The previous tile may have ended halfway round the ring.
    if constexpr (scales_rows) apply_scales(acc[0]);
    if constexpr (scales_tokens) apply_token_scales(acc);
    carry_.tile = tile_;
    // The tensor core idles from here to the next tile's first wgmma, so the usual way there has few branches.
    carry_.unstored = defers_stores && only_rounds_ && multiplies_next();
    if (carry_.unstored || !(only_rounds_ || finish_all_but_last_half(acc, functor))) return;
    output_.store_half(acc, halves - 1);
  }

 private:
  [[nodiscard]] ESTOC_DEVICE Output output_of(const WorkTile& tile) const {
    const HopperGemmParams& params = scheduler_.params(tile);
    Place place = warp_place(scheduler_, tile, warp_);
    if constexpr (can_slice) place.corner.batch += static_cast<int>(tile.share.part) * params.schedule.slice_batches;
    if (ragged == Ragged::columns && params.epilogue.gated_in_halves()) {
      constexpr int half = Shared::Tiling::tile_m / 2;
      const bool holds_gate = warp_ * Acc::rows < half;
      holds_gate ? place.row_end = params.half_offset : place.corner.row += params.half_offset - half;
    }
    return {params.epilogue, params.d, shared_.stores[warp_], place, ragged};
  }

  ESTOC_DEVICE void load_scales() {
    const HopperGemmParams& params = scheduler_.params(tile_);
    const int row = output_.place.corner.row + Acc::row(lane_index(), 0);
    row_scales_[0] = *first_scale(params.a_scales, tile_.corner.batch, row);
    row_scales_[1] = *first_scale(params.a_scales, tile_.corner.batch, row + 8);
    tile_scale_ = scales_tokens ? 1 : *first_scale(params.b_scales, tile_.corner.batch, tile_.corner.column);
  }

  ESTOC_DEVICE void apply_scales(Acc& acc) const {
    ESTOC_UNROLL
    for (int i = 0; i < Acc::count; ++i) acc.values[i] *= row_scales_[Acc::row(0, i) / 8] * tile_scale_;
  }

  /// With swap-AB, the scales of the caller's rows are those of the columns. Each lane loads one in 32.
  ESTOC_DEVICE void apply_token_scales(Accs& acc) const {
    using All = typename Output::All;
    using Chunk = typename All::Chunk;
    const ScaleSource& source = scheduler_.params(tile_).b_scales;
    if (source.data == nullptr) return;
    float scales[All::count];
    ESTOC_UNROLL
    for (int index = 0; index < All::count; ++index) {
      scales[index] = *first_scale(source, tile_.corner.batch, tile_.corner.column + index * All::width + lane_index());
    }
    ESTOC_UNROLL
    for (int column = 0; column < Acc::count / 2; ++column) {
      const int index = column / (Chunk::count / 2), nth = column % (Chunk::count / 2);
      const float scale = __shfl_sync(~0U, scales[index], Chunk::column(lane_index(), Chunk::value_at(0, nth)));
      All::value(acc, index, Chunk::value_at(0, nth)) *= scale;
      All::value(acc, index, Chunk::value_at(1, nth)) *= scale;
    }
  }

  [[nodiscard]] ESTOC_DEVICE bool multiplies_next() const {
    return scheduler_.has_work_after(tile_, warpgroup_row(warp_));
  }

  /// Returns whether the last half is to be stored at once.
  ESTOC_DEVICE bool finish_all_but_last_half(Accs& acc, const Functor& functor) {
    if (!scheduler_.is_whole(tile_) && !reduce_parts(acc)) return false;
    const EpilogueParams& params = output_.epilogue;
    if (!params.plain) {
      if constexpr (!has_spare_registers) ops_.load_terms(params, output_.places());
      ops_.apply(params, acc, output_.places(), output_.takes(StorePath::tma_reduce_add));
    }
    if constexpr (has_functor) {
      if (!fused_.apply(functor, output_, acc)) return false;
    }
    if constexpr (ragged == Ragged::columns) {
      if (is_gated(params.activation)) {
        shared_.gated_rows.store(params, acc, {tile_.corner, 0, tile_.row_end}, scheduler_.row_end(tile_) / 2, warp_);
        return false;
      }
    }
    if (!output_.takes(StorePath::tma_16bit)) {
      if (!Shared::Parts::scatter(scheduler_.params(tile_), acc, output_.place, output_.staging)) output_.store(acc);
      return false;
    }
    if constexpr (halves == 2) output_.store_half(acc, 0);
    carry_.unstored = defers_stores && multiplies_next();
    return !carry_.unstored;
  }

  /// For a tile that is cut along K. Returns whether this warp now holds a sum to store.
  ESTOC_DEVICE bool reduce_parts(Accs& acc) const {
    constexpr HopperGemmConfig local = Shared::config;  // Device code cannot call members of a static constant.
    const HopperGemmParams& params = scheduler_.params(tile_);
    const TileSchedule& schedule = params.schedule;
    if constexpr (local.can_split()) {
      if (schedule.split_in_cluster) {
        return reduce_split_k(acc, warp_, schedule.parts, shared_.dsmem_partials(), shared_.partials_landed[warp_]);
      }
    }
    if constexpr (local.stream_k) {
      if (can_slice && schedule.slice_batches > 0) return true;
      // Working the share out again costs less than holding it in registers through the mainloop.
      const TileShare share = TileScheduler::share_of(schedule, tile_.number);
      const std::uint32_t cta = (share.tile - schedule.whole_tiles) * local.cluster_ctas() + Shared::Tiling::rank();
      return reduce_stream_k(acc, cta * local.consumer_warps() + warp_, share.part, schedule.parts.divisor(),
                             params.workspace);
    }
    return true;
  }

  const TileScheduler& scheduler_;
  const WorkTile& tile_;
  Shared& shared_;
  int warp_;
  Carry& carry_;
  Output output_;
  bool only_rounds_;  // The accumulators are only rounded, and leave by TMA as 16-bit elements.
  EpilogueOps<Acc, halves> ops_;
  // In a `fast` kernel: those of A in this lane's two rows, and that of B unless `ops_` has one for each column.
  float row_scales_[2];
  float tile_scale_;
  [[no_unique_address]] typename Functor::template Warp<Output, !config.promotes()> fused_;
};

}  // namespace estoc::detail

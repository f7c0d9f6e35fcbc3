// The tile scheduler of a persistent kernel: which cluster multiplies which K tiles of which output tile.
#pragma once

#include <cstdint>

#include <estoc/arch/types.hpp>
#include <estoc/numeric/device/fast_divisor.hpp>
#include <estoc/tile/device/block_swizzle.hpp>

namespace estoc::detail {

/// A run of K tiles. One K tile fills one stage of the pipeline.
struct KRange {
  int begin = 0;
  int end = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE int count() const { return end - begin; }
};

struct TileShare {
  std::uint32_t tile = 0;  // In the order of rasterization.
  std::uint32_t part = 0;  // Of a tile that is cut along K.
  KRange k_tiles;
};

/// One CTA's unit of work: an output tile or, under split-K, one part of it.
struct WorkTile {
  std::uint32_t number;  // In the schedule or, if it was posted, among its CTA's.
  TileShare share;
  TileIndex index;         // Of the whole cluster's tile.
  arch::BoxOrigin corner;  // The first element of D in this CTA's tile.
  int problem = 0;         // In a list.
  // The bounds of the tile's group, in elements. With swap-AB its rows are the kernel's columns.
  int row_end = 0;
  int first_k = 0;
  int end_k = 0;
};

/// Clusters take work tiles in turn. The first are whole tiles, and each of the remaining tiles is cut into `parts`
/// along K: among the CTAs of one cluster (split-K), or among clusters (stream-K, for the last wave, or `KSlices`). All
/// tiles are cut at the same places, so CTAs that share rows still read them at the same time. But for slices, a part
/// is always its CTA's last work.
struct TileSchedule {
  std::uint32_t work_tiles = 0;
  std::uint32_t whole_tiles = 0;
  std::uint32_t k_tiles = 0;
  bool split_in_cluster = false;
  FastDivisor<std::uint32_t> parts;
  BatchedSwizzle<BandedSwizzle> rasterization;
  int slice_batches = 0;  // If the parts are slices, the matrices of D that each has.
};

/// For one batched problem, whose work every thread can compute for itself. A `Tiling` says how a kernel's CTAs lie in
/// its grid and on D: `HopperTiling` is one. The schedulers in posted_scheduler.hpp have the same members.
template <class Tiling>
class DenseScheduler {
  using Params = typename Tiling::Params;

 public:
  template <class Arguments, class Shared>
  ESTOC_DEVICE DenseScheduler(const Arguments& arguments, Shared& /*shared*/)
      : params_(arguments.problems[0]), first_(work_tile(params_, Tiling::cluster())) {}

  template <class Visit>
  ESTOC_DEVICE void for_each(Visit visit) const {
    for (WorkTile tile = first_;; tile = work_tile(params_, tile.number + Tiling::clusters())) {
      visit(tile);
      if (!has_work_after(tile, 0)) break;
    }
  }

  [[nodiscard]] ESTOC_DEVICE const WorkTile& first() const { return first_; }
  [[nodiscard]] ESTOC_DEVICE const Params& params(const WorkTile& /*tile*/) const { return params_; }
  [[nodiscard]] ESTOC_DEVICE int row_end(const WorkTile& /*tile*/) const { return params_.rows; }
  [[nodiscard]] ESTOC_DEVICE int column_end(const WorkTile& /*tile*/) const { return params_.columns; }
  ESTOC_DEVICE static bool is_first(const WorkTile& tile) { return tile.number == Tiling::cluster(); }
  [[nodiscard]] ESTOC_DEVICE bool is_whole(const WorkTile& tile) const {
    return tile.number < params_.schedule.whole_tiles;
  }

  /// Whether there is nothing to multiply from the tile's row `row` on.
  ESTOC_DEVICE static bool is_idle(const WorkTile& /*tile*/, int /*row*/) { return false; }
  /// Whether there is a next tile, which is not idle from its row `row` on.
  [[nodiscard]] ESTOC_DEVICE bool has_work_after(const WorkTile& tile, int /*row*/) const {
    return tile.number + Tiling::clusters() < params_.schedule.work_tiles;
  }

  ESTOC_DEVICE static WorkTile work_tile(const Params& params, std::uint32_t number) {
    const TileShare share = share_of(params.schedule, number);
    const TileIndex index = params.schedule.rasterization(share.tile);
    return {number, share, index, Tiling::corner(params, index)};
  }

  ESTOC_DEVICE static TileShare share_of(const TileSchedule& schedule, std::uint32_t number) {
    if (number < schedule.whole_tiles) return {number, 0, {0, static_cast<int>(schedule.k_tiles)}};
    const auto [tile, part] = schedule.split_in_cluster ? Division<std::uint32_t>{number, Tiling::rank()}
                                                        : tile_and_part(schedule, number - schedule.whole_tiles);
    return {schedule.whole_tiles + tile,
            part,
            {static_cast<int>(schedule.parts.divide(schedule.k_tiles * part)),
             static_cast<int>(schedule.parts.divide(schedule.k_tiles * (part + 1)))}};
  }

 private:
  ESTOC_DEVICE static Division<std::uint32_t> tile_and_part(const TileSchedule& schedule, std::uint32_t number) {
    if (!Tiling::slice_major || schedule.slice_batches == 0) return schedule.parts.divmod(number);
    const std::uint32_t tiles = schedule.parts.divide(schedule.work_tiles);
    return {number % tiles, number / tiles};
  }

  const Params& params_;
  WorkTile first_;
};

}  // namespace estoc::detail

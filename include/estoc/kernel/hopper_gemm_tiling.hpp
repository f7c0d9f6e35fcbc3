// Where a block's tiles lie in the matrices.
#pragma once

#include <estoc/kernel/hopper_gemm_config.hpp>
#include <estoc/tile/tile_schedule.hpp>
#include <estoc/tile/tma_copy.hpp>

namespace estoc::detail {

struct Job {
  std::uint32_t number;
  Work work;
  TileIndex index;         // Of the whole cluster's tile.
  arch::BoxOrigin corner;  // The first element of D in this block's.
};

template <class Spec>
class HopperTiling {
  static constexpr int cluster_m = Spec::config.cluster_m;
  static constexpr int cluster_n = Spec::config.cluster_n;

 public:
  ESTOC_DEVICE static Job job(const TileSchedule& schedule, std::uint32_t number) {
    const Work work = schedule.work(number);
    const TileIndex index = schedule.order(work.tile);
    const int row = (index.row * cluster_m + rank_m()) * Spec::config.tile_m;
    const int column = (index.column * cluster_n + rank_n()) * Spec::config.tile_n;
    return {number, work, index, {column, row, index.batch}};
  }

  /// Moves on to this block's next job, or returns false.
  ESTOC_DEVICE static bool advance(const TileSchedule& schedule, Job& current) {
    if (schedule.is_last(current.number)) return false;
    current = job(schedule, TileSchedule::job_after(current.number));
    return true;
  }

  ESTOC_DEVICE static arch::BoxOrigin warp_corner(const Job& job, int warp) {
    return {job.corner.column, job.corner.row + 16 * warp, job.corner.batch};
  }

  /// A is shared along this block's row of the cluster, and B down its column.
  ESTOC_DEVICE static Multicast<cluster_n> a_multicast() {
    constexpr int first_row = ((1 << cluster_m * cluster_n) - 1) / ((1 << cluster_m) - 1);
    return {rank_n(), static_cast<std::uint16_t>(first_row << rank_m())};
  }

  ESTOC_DEVICE static Multicast<cluster_m> b_multicast() {
    constexpr int first_column = (1 << cluster_m) - 1;
    return {rank_m(), static_cast<std::uint16_t>(first_column << rank_n() * cluster_m)};
  }

 private:
  // Ranks run down M first.
  ESTOC_DEVICE static int rank_m() { return static_cast<int>(blockIdx.x % cluster_m); }
  ESTOC_DEVICE static int rank_n() { return static_cast<int>(blockIdx.x / cluster_m % cluster_n); }
};

}  // namespace estoc::detail

// The tiles that a block works on, and where they lie. Dense, grouped and listed problems differ only here.
#pragma once

#include <estoc/kernel/hopper_gemm_config.hpp>
#include <estoc/kernel/hopper_gemm_params.hpp>
#include <estoc/tile/mailbox.hpp>
#include <estoc/tile/tma_copy.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

struct Job {
  std::uint32_t number;  // In the schedule or, for a posted job, among its block's.
  Work work;
  TileIndex index;         // Of the whole cluster's tile.
  arch::BoxOrigin corner;  // The first element of D in this block's.
  int problem = 0;         // In the list. A posted -1 says that there are no more jobs.
  // Of the group.
  int row_end = 0;
  int first_k = 0;
  int end_k = 0;
};

/// One thread's view of its block's jobs. Each thread works a dense one out for itself, and takes others as posted.
template <class Spec>
class HopperJobs {
  static constexpr HopperGemmConfig config = Spec::config;
  static constexpr int cluster_m = config.cluster_m;
  static constexpr int cluster_n = config.cluster_n;
  static constexpr int tile_m = config.tile_m;
  static constexpr int tile_n = config.tile_n;
  static constexpr bool listed = config.scheduler == Scheduler::list;
  static constexpr bool grouped = config.grouped();
  static constexpr bool posted = config.posts_jobs();

 public:
  using Arguments = HopperGemmArguments<listed ? most_listed_problems : 1, typename Spec::Functor>;

  ESTOC_DEVICE HopperJobs(const Arguments& arguments, Mailbox<Job>& mailbox)
      : arguments_(arguments), mailbox_(mailbox) {
    if constexpr (!posted) first_ = dense_job(arguments.problems[0], TileSchedule::first_job());
  }

  [[nodiscard]] ESTOC_DEVICE const HopperGemmParams& params(const Job& job) const {
    return arguments_.problems[listed ? job.problem : 0];
  }

  /// Calls `visit(job)` for each in turn.
  template <class Visit>
  ESTOC_DEVICE void for_each(Visit visit) const {
    if constexpr (posted) {
      for (Job job = mailbox_.take(0); job.problem >= 0; job = mailbox_.take(job.number + 1)) visit(job);
    } else {
      for (Job job = first_;; job = dense_job(params(job), TileSchedule::job_after(job.number))) {
        visit(job);
        if (params(job).schedule.is_last(job.number)) break;
      }
    }
  }

  /// Only a dense problem's is known from the start.
  [[nodiscard]] ESTOC_DEVICE const Job& first() const { return first_; }
  ESTOC_DEVICE static bool is_first(const Job& job) { return job.number == (posted ? 0 : TileSchedule::first_job()); }
  [[nodiscard]] ESTOC_DEVICE bool is_whole(const Job& job) const {
    return posted || params(job).schedule.is_whole(job.number);
  }

  /// Whether the warpgroup of this warp has nothing to multiply, as its group has no rows for it or no depth.
  ESTOC_DEVICE static bool is_idle(const Job& job, int warp) {
    return grouped && (job.work.blocks() == 0 || job.corner.row + warp / warpgroup_warps * wgmma_rows >= job.row_end);
  }

  /// Whether this warp will multiply in the next job.
  [[nodiscard]] ESTOC_DEVICE bool has_work_after(const Job& job, int warp) const {
    if constexpr (posted) {
      const Job next = mailbox_.peek(job.number + 1);
      return next.problem >= 0 && !is_idle(next, warp);
    } else {
      return !params(job).schedule.is_last(job.number);
    }
  }

  [[nodiscard]] ESTOC_DEVICE int row_end(const Job& job) const { return grouped ? job.row_end : params(job).rows; }

  [[nodiscard]] ESTOC_DEVICE Place place(const Job& job, int warp) const {
    return {{job.corner.column, job.corner.row + wgmma_rows / warpgroup_warps * warp, job.corner.batch},
            row_end(job),
            params(job).columns};
  }

  /// By one warp. The groups may still be changing, so the job that `prefetch` is given is only a guess.
  template <class Prefetch>
  ESTOC_DEVICE void post_all(Prefetch prefetch) const {
    std::uint32_t count = 0;
    ESTOC_NO_UNROLL
    for (int round = 0; round < 2; ++round) {
      work_out([&](Job job) {
        job.number = count;
        if (arch::elect_one()) round == 0 ? prefetch(job) : mailbox_.post(count, job);
        __syncwarp();
        count += round;
        return round == 1;
      });
      if (round == 0) arch::wait_for_previous_kernel();
    }
    if (arch::elect_one()) mailbox_.post(count, {.problem = -1});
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

  /// With SwiGLU, a tile is half as wide in D as in B.
  ESTOC_DEVICE static int first_column(const HopperGemmParams& params, int tile) {
    const bool gated = Spec::config.mixes_columns && params.epilogue.activation == Activation::swiglu;
    return (tile * cluster_n + rank_n()) * (gated ? tile_n / 2 : tile_n);
  }

  ESTOC_DEVICE static Job dense_job(const HopperGemmParams& params, std::uint32_t number, int problem = 0) {
    const Work work = params.schedule.work(number);
    const TileIndex index = params.schedule.order(work.tile);
    const int row = (index.row * cluster_m + rank_m()) * tile_m;
    return {number, work, index, {first_column(params, index.column), row, index.batch}, problem};
  }

  ESTOC_DEVICE static Job group_job(const HopperGemmParams& params, const GroupTile& tile) {
    constexpr int block_k = Spec::config.block_k();
    constexpr bool ragged_k = Spec::config.ragged_k();
    const int first_block = ragged_k ? 0 : (tile.first_k + block_k - 1) / block_k;
    return {.work = {.first_block = first_block,
                     .last_block = first_block + (tile.end_k - tile.first_k + block_k - 1) / block_k},
            .index = {tile.row / tile_m, tile.column, tile.group},
            .corner = {first_column(params, tile.column), tile.row, tile.group},
            .row_end = tile.row_end,
            .first_k = tile.first_k,
            .end_k = tile.end_k};
  }

  /// Calls `visit(job)` for this block's jobs, until it returns false.
  template <class Visit>
  ESTOC_DEVICE void work_out(Visit visit) const {
    std::uint32_t number = TileSchedule::first_job();
    if constexpr (listed) {
      for (int problem = 0; problem < arguments_.count; ++problem) {
        const HopperGemmParams& own = arguments_.problems[problem];
        for (; number < own.schedule.jobs; number = TileSchedule::job_after(number)) {
          if (!visit(dense_job(own, number, problem))) return;
        }
        number -= own.schedule.jobs;
      }
    } else {
      GroupTiles tiles(arguments_.problems[0].groups);
      for (GroupTile tile; tiles.find(number, tile); number = TileSchedule::job_after(number)) {
        if (tile.row < tile.row_end && !visit(group_job(arguments_.problems[0], tile))) return;
      }
    }
  }

  const Arguments& arguments_;
  Mailbox<Job>& mailbox_;
  Job first_{};
};

}  // namespace estoc::detail

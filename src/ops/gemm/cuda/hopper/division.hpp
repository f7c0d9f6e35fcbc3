// How a problem is divided among the CTAs of a Hopper GEMM kernel.
#pragma once

#include <cmath>
#include <cstdint>

#include <estoc/kernel/gemm/hopper/config.hpp>

#include "ops/gemm/kernel.hpp"

namespace estoc::detail {

/// Tiles here are those of whole clusters.
struct WorkDivision {
  std::int64_t tile_rows = 0;
  std::int64_t tile_columns = 0;
  std::int64_t tiles = 0;
  std::int64_t k_tiles = 0;
  int split = 1;
  int slices = 1;
  int cluster_ctas = 1;
  std::int64_t capacity = 0;  // Clusters that may run at once.
  std::int64_t clusters = 0;  // In the grid.
  std::int64_t whole_tiles = 0;
  std::int64_t parts = 1;       // Of each of the other tiles.
  std::int64_t work_tiles = 0;  // Whole tiles, and parts that are clusters' own.
  double fill = 0;              // The grid's share of the clusters that the GPU could hold.

  [[nodiscard]] std::int64_t first_wave_parts() const { return whole_tiles == 0 ? parts : 1; }
  /// Those of stream-K.
  [[nodiscard]] std::int64_t streamed_tiles() const { return split > 1 || slices > 1 ? 0 : tiles - whole_tiles; }
};

/// CTAs spread over the SMs before they double up, so a limit on SMs is a limit on CTAs.
inline int allowed_clusters(const CallLimits& limits, int cluster_ctas, int active_clusters) {
  return limits.max_sms == 0 ? active_clusters : min(active_clusters, limits.max_sms / cluster_ctas);
}

/// `problem` is in the kernel's terms, and at least one of the GPU's `active_clusters` is allowed.
inline WorkDivision divide_work(const GemmProblem& problem, const HopperGemmConfig& config, const Schedule& schedule,
                                int active_clusters) {
  const int cluster_ctas = config.cluster_ctas() * schedule.split;
  const std::int64_t capacity = allowed_clusters(problem.limits, cluster_ctas, active_clusters);
  WorkDivision work{.tile_rows = ceil_div(problem.m, config.tile_m * config.cluster_m),
                    .tile_columns = ceil_div(problem.n, config.tile_n * config.cluster_n),
                    .k_tiles = ceil_div(problem.k, config.tile_k()),
                    .split = schedule.split,
                    .slices = schedule.slices,
                    .cluster_ctas = cluster_ctas,
                    .capacity = capacity};
  work.work_tiles = work.whole_tiles = work.tiles = work.tile_rows * work.tile_columns * problem.batches;
  if (schedule.split > 1 || schedule.slices > 1) {
    work.whole_tiles = 0;
    work.parts = std::int64_t{schedule.split} * schedule.slices;
    work.work_tiles *= schedule.slices;
  } else if (const std::int64_t tail = work.tiles % capacity; schedule.stream_k && tail > 0) {
    // One CTA adds all of a tile's parts, and takes about as long over each as over two K tiles.
    const auto worthwhile = static_cast<std::int64_t>(std::sqrt(static_cast<double>(work.k_tiles) / 2));
    work.parts = max(min(capacity / tail, worthwhile), 1);
    if (work.parts > 1) work.whole_tiles -= tail;
    work.work_tiles = work.whole_tiles + work.streamed_tiles() * work.parts;
  }
  // The fewest clusters that finish in the same number of waves: more would only compete for memory and power.
  const bool all_needed = work.streamed_tiles() > 0;
  work.clusters =
      all_needed ? min(work.work_tiles, capacity) : ceil_div(work.work_tiles, ceil_div(work.work_tiles, capacity));
  work.fill = static_cast<double>(work.clusters) / active_clusters;
  return work;
}

}  // namespace estoc::detail

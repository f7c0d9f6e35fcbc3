#include "cuda/hopper/cost_model.hpp"

#include <algorithm>
#include <cmath>

namespace estoc::detail {

double streaming_microseconds(double bytes, const GpuInfo& gpu) {
  return 2 + 2e6 * bytes / gpu.memory_bytes_per_second;
}

double estimate_microseconds(const GemmProblem& problem, const HopperGemmConfig& config, int /*stages*/,
                             const WorkDivision& work, const GpuInfo& gpu) {
  const double tensor = config.tile_m / 64.0 * config.passes * std::max(2.0 * config.mma_n(), 64.0 + config.mma_n());
  const double traffic = (config.tile_m / config.cluster_n + config.tile_n / config.cluster_m) * 128.0 / 40;
  const double chain =
      config.scaled() ? (config.partials == 2 ? 0.6 : 1) * config.passes * (180 + 2.5 * config.mma_n()) : 120;
  const double resident =
      std::ceil(double(std::min(work.clusters, work.capacity) * work.cluster_blocks) / gpu.sm_count);
  const double per_block = std::max({resident * tensor * 1.08, resident * traffic, chain});
  const double waves =
      std::ceil(double(work.tiles - work.streamed_tiles()) / double(std::min(work.clusters, work.capacity)));
  double cycles =
      waves * (std::ceil(double(work.blocks) / work.split) * per_block + config.tile_m * config.tile_n / 32.0);
  if (work.split > 1) cycles += 600 + config.tile_m * config.tile_n / 8.0;
  if (work.streamed_tiles() > 0) cycles += double(work.blocks / work.parts) * per_block + 8000;
  const double bytes = double(problem.batches) * ((double(problem.m) + problem.n) * problem.k * size_of(config.a) +
                                                  double(problem.m) * problem.n * size_of(problem.d.type));
  const double compute = cycles / (0.82e-6 * gpu.clock_hertz);
  const double memory = 1.08e6 * bytes / gpu.memory_bytes_per_second;
  return 2 + std::max(compute, memory) + 0.15 * std::min(compute, memory);
}

}  // namespace estoc::detail

#include "ops/gemm/cuda/hopper/memory_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/gemm/cuda/pricing.hpp"

namespace estoc::detail {
namespace {

/// A wave of tiles reads least when it is about as tall as it is wide, which on a whole H100 is this many rows.
constexpr int wave_rows = 2048;
constexpr int low_band_rows = 256;

int sharer_mask(std::int64_t sharers) {
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(max(sharers, 1)))) - 1;
}

/// Prefetches about `bytes` of what the first wave reads.
PdlPrefetch prefetching(double bytes, const GemmProblem& problem, const HopperGemmConfig& config,
                        const WorkDivision& work, std::int64_t band) {
  const std::int64_t parts = work.first_wave_parts();
  const std::int64_t tiles = max(min(work.clusters, work.capacity) / (work.split > 1 ? 1 : parts), 1);
  const std::int64_t columns = min(work.tile_columns, ceil_div(tiles, band));
  const std::int64_t rows = min(work.tile_rows, max(band, tiles / work.tile_columns));
  const std::int64_t batches = ceil_div(tiles, work.tile_rows * work.tile_columns);
  const std::int64_t k_tile_bytes = min(problem.m, rows * config.tile_m * config.cluster_m) * config.a_depth_bytes() +
                                    min(problem.n, columns * config.tile_n * config.cluster_n) * config.depth_bytes;
  const double pairs = bytes / static_cast<double>(2 * k_tile_bytes * batches * parts);
  return {.k_tiles = 2 * static_cast<int>(std::ceil(min(pairs, 1024))),
          .a_sharer_mask = sharer_mask(min(work.tile_columns, tiles / band)),
          .b_sharer_mask = sharer_mask(min(band, tiles)),
          .next_kernel = NextKernel::after_last_load};
}

}  // namespace

std::int64_t band_height(const HopperGemmConfig& config, const WorkDivision& work) {
  // Groups are banded in the caller's rows, so that the tiles which share an expert's weights run together.
  if (config.grouped() && config.swapped) return min(work.tile_columns, 16);
  // A lone wave reads the same in any order. What counts there is that neighbouring SMs share their rows, in a low
  // band.
  const int band_rows = work.work_tiles <= work.capacity ? low_band_rows : wave_rows;
  const std::int64_t bands = ceil_div(work.tile_rows, ceil_div(band_rows, config.tile_m * config.cluster_m));
  return ceil_div(work.tile_rows, bands);
}

std::int64_t ragged_band_height(const HopperGemmConfig& config, const WorkDivision& work) {
  // A wave that holds several whole rows of a short group's tiles also reads about the same in any order. In a tall
  // group, each such wave would read all of the weights again.
  const std::int64_t across = config.swapped ? work.tile_rows : work.tile_columns;
  const std::int64_t down = config.swapped ? work.tile_columns : work.tile_rows;
  const bool low = 3 * across <= work.capacity && down * config.tile_tokens() < wave_rows;
  return ceil_div(low ? low_band_rows : wave_rows, config.tile_tokens());
}

bool starts_alone(const HopperGemmConfig& config, const WorkDivision& work) {
  return config.dense() && config.ctas_per_sm == 1 && config.cluster_ctas() == 1 && config.tile_n <= 128 &&
         work.parts == 1 && work.fill > 0.85 && work.work_tiles <= work.capacity &&
         min(work.tile_rows, work.tile_columns) >= 4;
}

MemoryPlan plan_memory(const GemmProblem& problem, const HopperGemmConfig& config, const WorkDivision& work,
                       const GpuInfo& gpu) {
  const Traffic traffic = least_traffic(problem);
  const double weights = config.swapped ? traffic.a : traffic.b;
  const auto l2_bytes = static_cast<double>(gpu.l2_bytes);
  MemoryPlan plan{.band = band_height(config, work), .long_stream = traffic.total() > 3 * l2_bytes};

  // Weights that only one tile reads would push the tokens, the scales and the output out of L2.
  const bool streams = (config.swapped ? work.tile_columns : work.tile_rows) == 1;
  // A group may turn out to have a second tile, which is rare only where the tiles are those for few tokens.
  const bool one_tile = streams && (!config.grouped() || (config.swapped && config.tile_n <= 32));
  if (one_tile && weights > 8 * traffic.d) plan.weight_eviction = arch::Eviction::first;

  if (!starts_alone(config, work)) {
    // Memory idles from one kernel's last load to the next one's first. Past that, prefetches only delay real loads.
    // After an ordinary kernel there is next to no such gap, and a short stream of weights cannot make the delay up.
    const bool memory_bound = streams || config.ctas_per_sm > 1;
    const auto bytes_in = [&](double microseconds) { return 1e-6 * microseconds * gpu.memory_bytes_per_second; };
    // Nor can consumers that are busy widening.
    const double longest = config.widens() ? 1.2 : config.grouped() ? 2.4 : 3.6;
    const double bytes = memory_bound ? std::clamp(weights / 7, bytes_in(0.4), bytes_in(longest)) : bytes_in(0.6);
    plan.pdl = prefetching(bytes, problem, config, work, plan.band);
  }
  if (problem.constant_b) plan.pdl.preloaded_k_tiles = max(plan.pdl.k_tiles, 2);
  return plan;
}

}  // namespace estoc::detail

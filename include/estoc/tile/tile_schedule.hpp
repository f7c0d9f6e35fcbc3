// Which cluster multiplies which K blocks of which tile. The grid is (blocks of a cluster, clusters).
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/numeric/fast_divisor.hpp>
#include <estoc/tile/block_swizzle.hpp>

namespace estoc::detail {

/// A run of one tile's K blocks.
struct Work {
  std::uint32_t tile = 0;
  std::uint32_t part = 0;  // Of a tile that is cut along K.
  int first_block = 0;
  int last_block = 0;

  [[nodiscard]] ESTOC_DEVICE int blocks() const { return last_block - first_block; }
};

/// Clusters take jobs in turn. The first jobs are whole tiles, and the remaining tiles are each cut into `parts` along
/// K: among the blocks of one cluster if `parts_in_cluster`, and else among clusters, as the last wave's stream-K.
/// All tiles are cut at the same places, so blocks that share rows still read them at the same time. A part is always
/// its block's last job.
struct TileSchedule {
  std::uint32_t jobs = 0;
  std::uint32_t whole_tiles = 0;
  std::uint32_t blocks = 0;  // Per tile.
  bool parts_in_cluster = false;
  FastDivisor<std::uint32_t> parts;
  BatchedSwizzle<BandedSwizzle> order;

  ESTOC_DEVICE static std::uint32_t first_job() { return blockIdx.y; }
  ESTOC_DEVICE static std::uint32_t job_after(std::uint32_t job) { return job + gridDim.y; }
  [[nodiscard]] ESTOC_DEVICE bool is_last(std::uint32_t job) const { return job_after(job) >= jobs; }
  [[nodiscard]] ESTOC_DEVICE bool is_whole(std::uint32_t job) const { return job < whole_tiles; }

  [[nodiscard]] ESTOC_DEVICE Work work(std::uint32_t job) const {
    if (is_whole(job)) return {job, 0, 0, static_cast<int>(blocks)};
    const auto [tile, part] =
        parts_in_cluster ? Division<std::uint32_t>{job, blockIdx.x} : parts.divmod(job - whole_tiles);
    return {whole_tiles + tile, part, static_cast<int>(parts.divide(blocks * part)),
            static_cast<int>(parts.divide(blocks * (part + 1)))};
  }
};

}  // namespace estoc::detail

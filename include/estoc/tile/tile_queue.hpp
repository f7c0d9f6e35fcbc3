#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>

namespace estoc {

/// A dynamic tile scheduler for a persistent kernel: an atomic counter hands each tile to whichever CTA is free first.
/// Pass it by value. One thread of each CTA draws until it gets a tile past the end, and tells the others, for example
/// through a `MessagePipeline`:
///
///     for (std::uint32_t tile = queue.first(); queue.contains(tile); tile = queue.next()) ...
///
/// The last draw leaves the counter at 0 again, so it is cleared only once. Launches that overlap need one each. Under
/// PDL, `arch::wait_for_previous_kernel` comes before the first `next`.
struct TileQueue {
  std::uint32_t* counter = nullptr;  ///< In global memory, and 0 before the launch.
  std::uint32_t size = 0;            ///< The number of tiles, at most 2^31 - 1.

  [[nodiscard]] ESTOC_DEVICE bool contains(std::uint32_t tile) const { return tile < size; }

  /// A CTA's first tile is its own index, which costs no atomic. If clusters draw, `drawer` is the cluster's index.
  [[nodiscard]] ESTOC_DEVICE static std::uint32_t first(std::uint32_t drawer = blockIdx.x) { return drawer; }

  /// `drawers` is the number of CTAs, or clusters, that draw.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t next(std::uint32_t drawers = gridDim.x) const {
    // One draw follows each tile, so there are exactly `size` of them.
    return drawers + atomicInc(counter, size - 1);
  }
};

}  // namespace estoc

#pragma once

#include "ops/attention/cuda/token_tile.hpp"

namespace estoc::detail {

/// A weight of 0 times a NaN is NaN, so rows that take no part must be zeros by the time wgmma sums them. The few loads
/// that have such rows land on a barrier of the loading warp's own, and it clears them before the consumers are told.
/// The whole warp makes each call.
class EdgeClearer {
 public:
  /// The barrier expects one arrival.
  ESTOC_DEVICE explicit EdgeClearer(arch::Barrier* landed) : landed_(landed) {}

  /// Returns the barrier on which a stage's loads are to land.
  ESTOC_DEVICE arch::Barrier& expect(bool is_edge, arch::Barrier& full, int bytes) {
    arch::Barrier& landed = is_edge ? *landed_ : full;
    if (lane_index() == 0) arch::barrier_arrive_expecting(landed, bytes);
    return landed;
  }

  /// Follows the loads of an edge.
  template <class... Tiles>
  ESTOC_DEVICE void clear(arch::Barrier& full, Span kept_rows, Tiles&... tiles) {
    arch::barrier_wait(*landed_, parity_);
    parity_ ^= 1;
    (zero_rows_outside(kept_rows, tiles), ...);
    arch::fence_async_shared();
    __syncwarp();
    if (lane_index() == 0) arch::barrier_arrive(full);
  }

 private:
  template <class Tile>
  ESTOC_DEVICE static void zero_rows_outside(Span kept, Tile& tile) {
    constexpr int chunk = 16 / sizeof(typename Tile::Element);
    constexpr int row_chunks = Tile::columns / chunk;
    ESTOC_NO_UNROLL
    for (int i = lane_index(); i < Tile::rows * row_chunks; i += warp_threads) {
      if (!kept.holds(i / row_chunks)) reinterpret_cast<uint4&>(tile(i / row_chunks, i % row_chunks * chunk)) = {};
    }
  }

  arch::Barrier* landed_;
  std::uint32_t parity_ = 0;
};

}  // namespace estoc::detail

// Programmatic dependent launch (PDL) lets a kernel start while the previous one is ending. Until that one has ended it
// may not read what it writes, but it may bring anything into L2, which is coherent.
#pragma once

#include <cstdint>

#include <estoc/kernel/common/tile_scheduler.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc::detail {

/// When the next kernel in the stream may start.
enum class NextKernel : std::uint8_t { after_last_load, after_exit };

struct PdlPrefetch {
  int k_tiles = 0;  // Of a CTA's first work tile, that are brought as far as L2.
  // CTAs that need the same rows of A or of B share the prefetching out. Each mask is their number, less one.
  int a_sharer_mask = 0;
  int b_sharer_mask = 0;
  int preloaded_k_tiles = 0;  // Of the caller's B, if that is constant. They go straight to shared memory.
  NextKernel next_kernel = NextKernel::after_exit;

  /// Calls `a(k_tile)` and `b(k_tile)` for this CTA's share.
  template <class VisitA, class VisitB>
  ESTOC_DEVICE void for_each_k_tile(const WorkTile& tile, VisitA a, VisitB b) const {
    const KRange& range = tile.share.k_tiles;
    const int end = range.begin + estoc::min(range.count(), k_tiles);
    ESTOC_NO_UNROLL
    for (int k_tile = range.begin; k_tile < end; ++k_tile) {
      // K tiles are shared out in pairs, since L2 may fetch 256 bytes at a time.
      if (((k_tile / 2 ^ tile.index.column) & a_sharer_mask) == 0) a(k_tile);
      if (((k_tile / 2 ^ tile.index.row) & b_sharer_mask) == 0) b(k_tile);
    }
  }
};

}  // namespace estoc::detail

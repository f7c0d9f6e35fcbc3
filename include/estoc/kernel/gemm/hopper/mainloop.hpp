// The consumers' side of the pipeline, and the mainloop of every type but FP8.
//
// A mainloop is one consumer thread's pass over a work tile's K tiles, in three steps: its constructor, `run` and
// `finish`. A wgmma may be in flight between them, and the kernel uses that time to store results.
#pragma once

#include <estoc/kernel/common/tile_scheduler.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

/// One consumer thread's place in the pipeline, which it keeps from tile to tile.
template <class Shared>
class StageReader : public Shared::Ring::Consumer {
 public:
  ESTOC_DEVICE StageReader(Shared& storage, int warp_in_cta)
      : Shared::Ring::Consumer(storage.pipeline), shared(storage), warp(warp_in_cta) {}

  /// Issues the wgmmas of one K tile, as one group: this warpgroup's 64 rows of A, by one `half` of B's columns.
  ESTOC_DEVICE void issue(typename Shared::Acc& acc, int stage, int half, bool accumulate) const {
    constexpr std::uint32_t stage_bytes = sizeof(typename Shared::Stage);
    const MmaOperand<typename Shared::ATile, Shared::config.a_major> a(shared.tiles[0].a, warpgroup() * wgmma_rows);
    const MmaOperand<typename Shared::BTile, Shared::config.b_major> b(shared.tiles[0].b, half * Shared::Acc::columns);
    start_product(acc, a.moved_by(stage_bytes, stage), b.moved_by(stage_bytes, stage), accumulate);
  }

  [[nodiscard]] ESTOC_DEVICE int warpgroup() const { return warp / warpgroup_warps; }

  Shared& shared;
  int warp;
};

/// The tensor core accumulates along all of K, with the next K tile's wgmmas always queued behind the running ones.
template <class Shared>
class PlainMainloop {
  using Accs = typename Shared::Accs;

 public:
  using Reader = StageReader<Shared>;

  template <class Scheduler>
  ESTOC_DEVICE PlainMainloop(Reader& stages, const Scheduler& /*scheduler*/, const WorkTile& tile, Accs& /*acc*/)
      : stages_(stages), k_tiles_(tile.share.k_tiles.count()) {}

  ESTOC_DEVICE void run(Accs& acc) {
    ESTOC_NO_UNROLL
    for (int k_tile = 0; k_tile < k_tiles_; ++k_tile) {
      const int next = stages_.wait();
      stages_.issue(acc[0], next, 0, k_tile > 0);
      wait_for_products<1>();  // The previous K tile's wgmmas have now read their stage.
      if (k_tile > 0) stages_.release(stage_);
      stage_ = next;
    }
  }

  ESTOC_DEVICE void finish(Accs& acc) {
    finish_product(acc[0]);
    stages_.release(stage_);
  }

 private:
  Reader& stages_;
  int k_tiles_;
  int stage_ = 0;  // The one that the wgmmas in flight read.
};

}  // namespace estoc::detail

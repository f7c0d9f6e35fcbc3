// The consumers' side of the pipeline, and the mainloop of every type but FP8.
//
// A mainloop is one consumer thread's pass over a work tile's K tiles, in three steps: its constructor, `run` and
// `finish`. In FP8 a wgmma is in flight between them, and the kernel uses that time to store results.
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
  template <class Stage = typename Shared::Stage, class Acc>
  ESTOC_DEVICE void issue(Acc& acc, int stage, int half, bool accumulate) const {
    const auto& first = reinterpret_cast<const Stage&>(shared.tiles[0]);
    const MmaOperand<decltype(Stage::a), Shared::config.a_major> a(first.a, warpgroup() * wgmma_rows);
    const MmaOperand<decltype(Stage::b), Shared::config.b_major> b(first.b, half * Shared::Acc::columns);
    start_product(acc, a.moved_by(sizeof(Stage), stage), b.moved_by(sizeof(Stage), stage), accumulate);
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
  ESTOC_DEVICE PlainMainloop(Reader& stages, const Scheduler& scheduler, const WorkTile& tile, Accs& /*acc*/)
      : stages_(stages), k_tiles_(tile.share.k_tiles.count()), in_f16_(scheduler.params(tile).in_f16) {}

  ESTOC_DEVICE void run(Accs& acc) const {
    if constexpr (Shared::config.also_f16) {
      if (in_f16_) return multiply<typename Shared::template StageOf<DType::f16, DType::f16>>(acc[0]);
    }
    multiply<typename Shared::Stage>(acc[0]);
  }

  ESTOC_DEVICE void finish(Accs& /*acc*/) const {}

 protected:
  template <class Stage, class Acc>
  ESTOC_DEVICE void multiply(Acc& acc) const {
    int previous = 0;
    int k_tile = 0;
    ESTOC_NO_UNROLL
    do {
      const int stage = stages_.wait();
      stages_.template issue<Stage>(acc, stage, 0, k_tile > 0);
      wait_for_products<1>();  // The previous K tile's wgmmas have now read their stage.
      if (k_tile > 0) stages_.release(previous);
      previous = stage;
    } while (++k_tile < k_tiles_);  // If the loop could be skipped, ptxas would serialise the wgmmas.
    finish_product(acc);
    stages_.release(previous);
  }

  Reader& stages_;
  int k_tiles_;
  bool in_f16_;
};

}  // namespace estoc::detail

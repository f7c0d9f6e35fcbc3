// The consumers' side of the pipeline, and the mainloop of every type but FP8.
//
// A mainloop is one consumer thread's pass over a work tile's K tiles, in three steps: its constructor, `run` and
// `finish`. In FP8 a wgmma is in flight between them, and the kernel uses that time to store results.
#pragma once

#include <estoc/kernel/common/chunks.hpp>
#include <estoc/kernel/common/tile_scheduler.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

/// One consumer thread's place in the pipeline, which it keeps from tile to tile.
template <class Shared>
class StageReader : public Shared::Ring::Consumer {
 public:
  ESTOC_DEVICE StageReader(Shared& storage, int warp_in_cta, bool gathered)
      : Shared::Ring::Consumer(storage.pipeline), shared(storage), warp(warp_in_cta), gathered_(gathered) {}

  ESTOC_DEVICE int wait() {
    const int stage = Shared::Ring::Consumer::wait();
    if (gathered_) arch::fence_async_shared();  // cp.async is an ordinary write, and wgmma is not an ordinary read.
    return stage;
  }

  /// Calls `loop()`. A branch round the fence in `wait` costs FP8's mainloop up to 3%, so there it is compiled twice,
  /// for gathered tokens and for others. With a scale for each column, that would spill registers.
  template <class Loop>
  ESTOC_DEVICE void unswitch(Loop loop) const {
    constexpr HopperGemmConfig config = Shared::config;
    if constexpr (config.copies_rows() && config.scaled() && config.scale_columns > 1) {
      if (gathered_) return loop();
    }
    loop();
  }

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

 private:
  bool gathered_;  // The tokens come by cp.async.
};

/// The columns of a tile that are multiplied: all of them or, with a `column_step`, only as many as its group has.
template <class Shared>
class TileWidth {
  using Acc = typename Shared::Acc;
  static constexpr int step = Shared::config.column_step();

 public:
  ESTOC_DEVICE explicit TileWidth(const WorkTile& tile)
      : steps_(step == 0 ? 1 : ceil_div(tile.row_end - tile.corner.column, estoc::max(step, 1))) {}

  /// Calls `issue(that many columns of acc)`. Each width is another instruction, so this branches to it.
  template <class Sums, class Issue>
  ESTOC_DEVICE void narrow(Sums& acc, Issue issue) const {
    if constexpr (step == 0) {
      issue(acc);
    } else {
      with_constant<Acc::columns / step, 1>(
          steps_, [&](auto steps) { issue(reinterpret_cast<Accumulator<steps.value * step>&>(acc)); });
    }
  }

 private:
  int steps_;
};

/// The tensor core accumulates along all of K, with the next K tile's wgmmas always queued behind the running ones.
template <class Shared>
class PlainMainloop {
  using Accs = typename Shared::Accs;

 public:
  using Reader = StageReader<Shared>;

  template <class Scheduler>
  ESTOC_DEVICE PlainMainloop(Reader& stages, const Scheduler& scheduler, const WorkTile& tile, Accs& /*acc*/)
      : stages_(stages), k_tiles_(tile.share.k_tiles.count()), in_f16_(scheduler.params(tile).in_f16), width_(tile) {}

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
      width_.narrow(acc, [&](auto& part) { stages_.template issue<Stage>(part, stage, 0, k_tile > 0); });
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
  TileWidth<Shared> width_;
};

}  // namespace estoc::detail

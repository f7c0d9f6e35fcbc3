#pragma once

#include <estoc/tile/message_pipeline.hpp>

#include "ops/attention/cuda/token_tile.hpp"

namespace estoc::detail {

/// Lives in shared memory, and passes tiles from the warp that schedules them to the CTA's other warps. Finding a tile
/// takes as long as a step or two, so that warp does nothing else that could hold up the loads.
template <int ReaderWarps>
struct PostedTiles {
  static constexpr int stages = 4;
  using Ring = MessagePipeline<TokenTile, stages, ReaderWarps>;

  /// It stays in shared memory, so that fields which are seldom needed take no registers.
  struct Tile {
    Ring* ring = nullptr;
    int stage = 0;

    ESTOC_DEVICE TokenTile operator*() const { return typename Ring::Consumer(*ring).message(stage); }
    /// The vote tells the compiler that the lanes agree. Without it, all that follows counts as divergent, and wgmma's
    /// descriptors are kept in ordinary registers.
    [[nodiscard]] ESTOC_DEVICE bool is_end() const { return __all_sync(~0U, (**this).tokens == 0) != 0; }
    ESTOC_DEVICE void release() const { typename Ring::Consumer(*ring).release(stage); }
  };

  class Reader {
   public:
    ESTOC_DEVICE explicit Reader(PostedTiles& tiles) : ring_(tiles.ring), consumer_(tiles.ring) {}
    ESTOC_DEVICE Tile next() { return {&ring_, consumer_.wait()}; }

   private:
    Ring& ring_;
    typename Ring::Consumer consumer_;
  };

  /// One thread calls this, before the block barrier that follows the set-up of `ring`.
  ESTOC_DEVICE void set_up() { arch::barrier_init(wanted, 1); }

  /// Posts each `next()`. `attach(tile, stage)` may first write more for that stage, and `posted(tile)` follows.
  template <class Next, class Attach, class Posted>
  ESTOC_DEVICE void post_each(Next next, Attach attach, Posted posted) {
    typename Ring::Producer writer(ring);
    for (std::uint32_t parity = 0;; parity ^= 1) {
      const TokenTile tile = next();
      const int stage = writer.acquire();
      attach(tile, stage);
      __syncwarp();
      if (lane_index() == 0) writer.post(stage, tile);
      __syncwarp();
      if (tile.tokens == 0) return;
      posted(tile);
      arch::barrier_wait(wanted, parity);
    }
  }

  /// The warp that loads calls this once for each tile, a few steps before its last. A tile that was drawn any earlier
  /// might not go to the CTA that is free first.
  ESTOC_DEVICE void ask_for_next() {
    if (lane_index() == 0) arch::barrier_arrive(wanted);
  }
  static constexpr int steps_of_notice = 2;

  template <class Visit>
  ESTOC_DEVICE void for_each(Visit visit) {
    Reader reader(*this);
    for (Tile tile = reader.next(); !tile.is_end(); tile = reader.next()) {
      visit(tile);
      tile.release();
    }
  }

  Ring ring;
  arch::Barrier wanted;
};

/// For a value that all the lanes have. A reduction lands in a uniform register, so a branch on it is uniform too.
ESTOC_DEVICE int uniform(int value) { return __reduce_max_sync(~0U, value); }
ESTOC_DEVICE Span uniform(Span span) { return {uniform(span.begin), uniform(span.end)}; }

}  // namespace estoc::detail

#pragma once

#include <estoc/tile/message_pipeline.hpp>

#include "ops/attention/cuda/token_tile.hpp"

namespace estoc::detail {

/// Lives in shared memory, and passes tiles from the warp that schedules them to the CTA's other warps.
template <int ReaderWarps>
struct PostedTiles {
  using Ring = MessagePipeline<TokenTile, 2, ReaderWarps>;

  /// It stays in shared memory, so that fields which are seldom needed take no registers.
  struct Tile {
    const typename Ring::Consumer& reader;
    int stage;

    ESTOC_DEVICE TokenTile operator*() const { return reader.message(stage); }
  };

  /// A tile is drawn only once `load` has issued the last one's loads, so that it goes to the CTA that is free first.
  template <class Scheduler, class Load>
  ESTOC_DEVICE void post_each(Scheduler& scheduler, Load load) {
    typename Ring::Producer writer(ring);
    for (;;) {
      const TokenTile tile = scheduler.next();
      const int stage = writer.acquire();
      if (lane_index() == 0) writer.post(stage, tile);
      __syncwarp();
      if (tile.tokens == 0) return;
      load(tile);
    }
  }

  template <class Visit>
  ESTOC_DEVICE void for_each(Visit visit) {
    typename Ring::Consumer reader(ring);
    for (;;) {
      const Tile tile{reader, reader.wait()};
      if (__shfl_sync(~0U, (*tile).tokens, 0) == 0) return;
      visit(tile);
      reader.release(tile.stage);
    }
  }

  Ring ring;
};

/// The shuffles tell the compiler that the lanes agree, so that a loop over the span branches uniformly.
ESTOC_DEVICE Span uniform(Span span) { return {__shfl_sync(~0U, span.begin, 0), __shfl_sync(~0U, span.end, 0)}; }

}  // namespace estoc::detail

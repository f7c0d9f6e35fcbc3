#pragma once

#include "ops/attention/cuda/hopper/posted_tiles.hpp"

namespace estoc::detail {

/// What one warpgroup does with a tile's steps, from the last down. The warp that schedules works it out.
struct alignas(16) StepPlan {
  int first;
  int last;
  Span unmasked;
  int skipped;      // Those after `last`, of whose keys its rows see none.
  int first_plain;  // Of the unmasked ones that need nothing but their products and exponentials.

  /// `own` counts from the tile's first token. The first `never_plain` steps are not plain even if they are unmasked.
  ESTOC_DEVICE static StepPlan of(TokenTile tile, Span own, int step_keys, int never_plain) {
    const Span all = tile.seen.in_steps_of(step_keys);
    tile.used = max(min(tile.used, own.end) - own.begin, 0);
    tile.lowest += own.begin;
    tile.highest += own.begin;
    const int end = tile.used == 0 ? 0 : Span{0, max(tile.highest + tile.used, 0)}.in_steps_of(step_keys).end;
    const int last = min(max(end, all.begin), all.end) - 1;
    const Span unmasked = tile.unmasked_steps(step_keys);
    return {all.begin, last, unmasked, all.end - 1 - last, max(unmasked.begin, all.begin + never_plain)};
  }

  [[nodiscard]] ESTOC_DEVICE StepPlan uniform() const {
    return {detail::uniform(first), detail::uniform(last), detail::uniform(unmasked), detail::uniform(skipped),
            detail::uniform(first_plain)};
  }
};

}  // namespace estoc::detail

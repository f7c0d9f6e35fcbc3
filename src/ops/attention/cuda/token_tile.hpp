// A tile of one sequence's tokens, and which of the other side's tokens they see.
#pragma once

#include <cmath>

#include <estoc/tile/rows.hpp>

#include "ops/attention/cuda/params.hpp"

namespace estoc::detail {

/// Indices of tokens within a sequence, or of steps over them. `end` never comes before `begin`.
struct Span {
  int begin = 0;
  int end = 0;

  ESTOC_DEVICE static Span of(BasicRange<int> range) {
    return range.begin < range.end ? Span{range.begin, range.end} : Span{};
  }

  [[nodiscard]] ESTOC_DEVICE int size() const { return end - begin; }
  [[nodiscard]] ESTOC_DEVICE bool holds(int index) const { return index >= begin && index < end; }
  /// The steps of so many tokens, counted from token 0, that touch it.
  [[nodiscard]] ESTOC_DEVICE Span in_steps_of(unsigned tokens) const {
    return {static_cast<int>(begin / tokens), static_cast<int>((end + tokens - 1) / tokens)};
  }
};

struct TileId {
  int sequence = 0;
  int index = 0;  // It may lie past the sequence's end.
  int head_tile = 0;
};

struct alignas(16) TokenTile {
  int sequence = 0;
  int first_head = 0;
  int first = 0;         // Its first token's index in the sequence.
  int tokens = 0;        // Those whose results it writes. A tile of none means that there are no more.
  int used = 0;          // Those of them that lie within the sequence's length.
  int length = 0;        // The sequence's,
  int other_length = 0;  // and that of its other side.
  int lowest = 0;        // Its token t sees the others from `lowest + t` to `highest + t`.
  int highest = 0;
  Span seen;               // By any of its tokens, in this piece.
  Span seen_by_sequence;   // Anything else may hold NaN.
  Place place;             // Of its first token.
  Place others;            // Of the other side's first token, unless that is in pages.
  int piece = -1;          // Its batch in `Sharing::pieces`, if this is not all of the tile.
  int takes_sinks = true;  // Only one piece does.

  TokenTile() = default;

  ESTOC_DEVICE TokenTile(const AttentionProblem& problem, const Tiling& tiling, Side side, const TileId& id)
      : sequence(id.sequence),
        first_head(id.head_tile * static_cast<int>(tiling.heads.divisor())),
        first(id.index * static_cast<int>(tiling.tokens.divisor())) {
    const auto own = sequences_of(problem, side).extent<int>(sequence);
    const auto other = sequences_of(problem, other_than(side)).extent<int>(sequence);
    const auto band = side == Side::queries ? problem.band_between(own.length, other.length)
                                            : problem.band_between(other.length, own.length).transposed();
    tokens = min(max(own.room - first, 0), static_cast<int>(tiling.tokens.divisor()));
    length = own.length;
    other_length = other.length;
    used = min(max(length - first, 0), tokens);
    lowest = band.lowest + first;
    highest = band.highest + first;
    seen = Span::of(band.keys_of({first, first + tokens}));
    seen_by_sequence = Span::of(band.keys_of({0, length}));
    place = own.start.down(first);
    others = other.start;
  }

  /// Leaves only those of its steps, of `step_tokens` each, that are among these.
  ESTOC_DEVICE void keep(Span steps, int step_tokens) {
    seen = Span::of({max(seen.begin, steps.begin * step_tokens), min(seen.end, steps.end * step_tokens)});
  }

  /// The steps in which each of its tokens sees all the others, and which therefore need no mask.
  [[nodiscard]] ESTOC_DEVICE Span unmasked_steps(int step_tokens) const {
    return Span::of({(max(lowest + used - 1, 0) + step_tokens - 1) / step_tokens,
                     max(min(highest + 1, seen.end), 0) / step_tokens});
  }

  /// Its tokens that see any other, counted from its first.
  [[nodiscard]] ESTOC_DEVICE Span seeing() const {
    return Span::of({max(seen.begin - highest, 0), min(seen.end - lowest, used)});
  }

  /// Where a key of `seen_by_sequence` lies.
  [[nodiscard]] ESTOC_DEVICE Place key_place(const Sequences& keys, const Tiling& tiling, int key) const {
    if (keys.form != Sequences::Form::paged) return others.down(key);
    const auto [entry, row] = tiling.page.divmod(static_cast<std::uint32_t>(key));
    return {static_cast<int>(keys.page(sequence, entry)), static_cast<int>(row)};
  }
};

/// Where a tile's first token and head go: to the call's output, or to a piece's own batch of scratch memory.
struct Destination {
  const AttentionOutput& arrays;
  Place place;
  int first_head;

  ESTOC_DEVICE Destination(const ForwardParams& params, const TokenTile& tile)
      : arrays(tile.piece < 0 ? params.output : params.sharing.pieces),
        place(tile.piece < 0 ? tile.place : Place{tile.piece, 0}),
        first_head(tile.piece < 0 ? tile.first_head : 0) {}
};

/// The token and the head, within its tile, of each of the two rows that a lane has a share of.
struct LaneRows {
  RowValues<int> tokens;
  RowValues<int> heads;

  /// `first_row` is the warp's.
  ESTOC_DEVICE LaneRows(const Tiling& tiling, int first_row) {
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      const auto [token, head] = tiling.heads.divmod(first_row + RowValues<>::row(lane_index(), i));
      tokens[i] = static_cast<int>(token);
      heads[i] = static_cast<int>(head);
    }
  }

  /// For a tile of one head.
  ESTOC_DEVICE explicit LaneRows(int first_row)
      : tokens{{first_row + RowValues<>::row(lane_index(), 0), first_row + RowValues<>::row(lane_index(), 1)}},
        heads{} {}

  /// Their rows of an array in which so many tokens start at this place and head, or null for those past the last.
  [[nodiscard]] ESTOC_DEVICE RowValues<std::byte*> in(const HeadRows& array, Place place, int head, int count) const {
    std::byte* const corner = array.row(place, head);
    const auto row = [&](int i) {
      std::byte* const own = corner + tokens[i] * array.token_bytes + heads[i] * array.head_bytes;
      return tokens[i] < count ? own : nullptr;
    };
    return {{row(0), row(1)}};
  }

  [[nodiscard]] ESTOC_DEVICE RowValues<std::byte*> in(const HeadRows& array, const TokenTile& tile) const {
    return in(array, tile.place, tile.first_head, tile.tokens);
  }
};

}  // namespace estoc::detail

// Attention's tile schedulers. They read the lengths on the device, so a call needs no plan and a graph can be replayed
// as they change. A whole warp makes each call, and all its lanes get the same answer.
#pragma once

#include "ops/attention/cuda/token_tile.hpp"

namespace estoc::detail {

/// What the forward kernels' schedulers need to leave a tile in pieces, for `merge_pieces` to put together.
class PieceRecorder {
 public:
  /// Of all the warps that schedule in a CTA, one `records`.
  ESTOC_DEVICE PieceRecorder(const Sharing& sharing, bool records)
      : slot_(records && sharing.split_tiles != nullptr ? sharing.split_tiles + blockIdx.x : nullptr) {}

  ESTOC_DEVICE void clear() const {
    if (slot_ != nullptr && lane_index() == 0) slot_->tokens = 0;
  }

  ESTOC_DEVICE void make_piece(TokenTile& tile, int leader, int followers) const {
    const bool leads = leader == static_cast<int>(blockIdx.x);
    tile.piece = 2 * static_cast<int>(blockIdx.x) + (leads ? 1 : 0);
    if (leads || slot_ == nullptr || lane_index() != 0) return;
    *slot_ = {tile.place, tile.first_head, tile.tokens, leader, followers};
  }

 private:
  SplitTile* slot_;
};

/// Hands out whole tiles, or an equal piece of each to several CTAs. A step is `StepTokens` of the others.
template <Side Own, int StepTokens>
class OrderedScheduler {
 public:
  ESTOC_DEVICE OrderedScheduler(const AttentionProblem& problem, const Tiling& tiling, const Sharing& sharing)
      : problem_(problem), tiling_(tiling), sharing_(sharing) {}

  ESTOC_DEVICE TokenTile next() {
    for (std::uint32_t index = advance(); index < tiling_.tiles; index = advance()) {
      TokenTile tile(problem_, tiling_, Own, tile_at(index));
      if (tile.tokens == 0) continue;
      if (sharing_.sharers.divisor() > 1) {
        const Span steps = tile.seen.in_steps_of(StepTokens);
        const auto share = sharing_.sharers.divmod(steps.size());
        const auto first_of = [&](std::uint32_t rank) {
          return steps.begin + static_cast<int>(rank * share.quotient + min(rank, share.remainder));
        };
        tile.keep({first_of(rank()), first_of(rank() + 1)}, StepTokens);
        tile.takes_sinks = rank() == 0;
      }
      return tile;
    }
    return {};
  }

  [[nodiscard]] ESTOC_DEVICE bool has_one_round() const {
    return gridDim.x >= tiling_.tiles * sharing_.sharers.divisor();
  }
  ESTOC_DEVICE void restart() { round_ = 0; }

  /// Among the CTAs that share its tiles.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t rank() const { return sharing_.sharers.divmod(blockIdx.x).remainder; }

 private:
  /// Without a counter, the deal goes back and forth, which evens out tiles that get shorter.
  ESTOC_DEVICE std::uint32_t advance() {
    const std::uint32_t round = round_++;
    if (sharing_.counter != nullptr && (round > 0 || sharing_.draws_first)) {
      std::uint32_t drawn = 0;
      if (lane_index() == 0) drawn = atomicAdd(sharing_.counter, 1) + (sharing_.draws_first ? 0 : gridDim.x);
      return __shfl_sync(~0U, drawn, 0);
    }
    const std::uint32_t seats = sharing_.sharers.divide(gridDim.x), seat = sharing_.sharers.divide(blockIdx.x);
    return round * seats + (round % 2 == 0 ? seat : seats - 1 - seat);
  }

  /// Sequences that have equally many tiles. A column is one tile of heads of one of them.
  struct Run {
    int sequence = 0;
    std::uint32_t first_index = 0;
    std::uint32_t columns = 0;
    std::uint32_t tiles = 0;  // Of a column.
  };

  /// Packed sequences follow one another, with a tile to spare for each, so finding one needs no prefix sum. Each
  /// round, the lanes look at 32 of them.
  [[nodiscard]] ESTOC_DEVICE Run find_packed(std::uint32_t index) const {
    const Sequences& own = sequences_of(problem_, Own);
    const std::uint32_t wanted = tiling_.head_tiles.divide(index), columns = tiling_.head_tiles.divisor();
    std::uint32_t begin = 0, end = 0;
    int sequence = 0;
    ESTOC_NO_UNROLL
    for (auto after = static_cast<int>(own.count_with_tail()); end == 0 || sequence + 1 < after;) {
      const int stride = ceil_div(after - sequence, warp_threads);
      const int probe = min(sequence + (lane_index() + 1) * stride, after);
      const std::uint32_t before = tiling_.tokens.divide(own.first_row<int>(probe)) + probe;
      const int passed = __ffs(static_cast<int>(__ballot_sync(~0U, before > wanted))) - 1;
      const std::uint32_t earlier = __shfl_sync(~0U, before, max(passed - 1, 0));
      begin = passed > 0 ? earlier : begin;
      end = __shfl_sync(~0U, before, passed);
      sequence += passed * stride;
      after = min(sequence + stride, after);
    }
    return {sequence, begin * columns, columns, end - begin};
  }

  [[nodiscard]] ESTOC_DEVICE TileId tile_at(std::uint32_t index) const {
    const Sequences& own = sequences_of(problem_, Own);
    const Sequences& others = sequences_of(problem_, other_than(Own));
    const bool is_packed = own.form == Sequences::Form::packed;
    const Run run = is_packed ? find_packed(index)
                              : Run{0, 0, tiling_.head_tiles.divisor() * static_cast<std::uint32_t>(own.count),
                                    tiling_.sequence_tiles.divisor()};
    index -= run.first_index;
    auto [column, rank] = tiling_.sequence_tiles.divmod(index);
    if (run.tiles > 1 && (is_packed || tiling_.section_tokens > 0)) {
      const int read = is_packed ? others.extent<int>(run.sequence).length : static_cast<int>(others.capacity);
      const std::uint32_t widest = max(tiling_.section_tokens / static_cast<std::uint32_t>(max(read, 1)), 1U);
      const std::uint32_t width = ceil_div(run.columns, ceil_div(run.columns, widest));
      // The narrow section goes first. At the end, it would have too few short tiles to even out its long ones.
      const std::uint32_t narrow = run.columns % width, before = index / run.tiles;
      const std::uint32_t first_column = before < narrow ? 0 : before - (before - narrow) % width;
      const std::uint32_t own_width = before < narrow ? narrow : width;
      index -= first_column * run.tiles;
      column = first_column + index % own_width;
      rank = index / own_width;
    }
    const auto [later, head_tile] = tiling_.head_tiles.divmod(column);
    return {run.sequence + static_cast<int>(later), static_cast<int>(tiling_.descends ? run.tiles - 1 - rank : rank),
            static_cast<int>(head_tile)};
  }

  const AttentionProblem& problem_;
  const Tiling& tiling_;
  const Sharing& sharing_;
  std::uint32_t round_ = 0;
};

/// Lays the steps of all the tiles of queries end to end, and gives each worker an equal run of them, however unequal
/// the lengths are. A tile that several workers share is written in pieces, which `merge_pieces` puts together.
template <int StepKeys>
class StreamKScheduler {
 public:
  ESTOC_DEVICE StreamKScheduler(const AttentionProblem& problem, const Tiling& tiling, const Sharing& sharing)
      : problem_(problem), tiling_(tiling), sharing_(sharing) {}

  ESTOC_DEVICE TokenTile next(const PieceRecorder& pieces) {
    if (share_ == 0) start();
    if (left_ == 0) return {};
    const Work work = find_sequence();
    const int into = offset_ % work.tile_units;
    const int units = min(work.tile_units - into, left_);
    const std::uint32_t head_tile = tiling_.head_tiles.divmod(blockIdx.x).remainder;
    TokenTile tile(problem_, tiling_, Side::queries,
                   {sequence_, offset_ / work.tile_units, static_cast<int>(head_tile)});
    offset_ += units;
    left_ -= units;
    if (units == work.tile_units) return tile;

    const int first_step = work.first_step + into - start_units;
    tile.keep({first_step, first_step + units}, StepKeys);
    tile.takes_sinks = into == 0;
    const int earlier = ceil_div(into, share_);
    pieces.make_piece(tile, static_cast<int>(blockIdx.x - earlier * tiling_.head_tiles.divisor()),
                      earlier + ceil_div(work.tile_units - into - units, share_));
    return tile;
  }

 private:
  /// A unit is the time of one step. Starting a tile takes time too, even if it has no keys.
  static constexpr int start_units = max(192 / StepKeys, 1);

  struct Work {
    int tiles = 0;
    int tile_units = 0;
    int first_step = 0;

    [[nodiscard]] ESTOC_DEVICE int units() const { return tiles * tile_units; }
  };

  /// Each of a sequence's tiles is charged for all the keys that any of them sees.
  [[nodiscard]] ESTOC_DEVICE Work work_of(int sequence) const {
    if (sequence >= problem_.queries.count_with_tail()) return {};
    const auto queries = problem_.queries.extent<int>(sequence);
    const auto band = problem_.band_between(queries.length, problem_.keys.extent<int>(sequence).length);
    const Span steps = Span::of(band.keys_of({0, band.queries})).in_steps_of(StepKeys);
    const auto tokens = static_cast<std::uint32_t>(queries.room);
    return {static_cast<int>(tiling_.tokens.divide(tokens + tiling_.tokens.divisor() - 1)), start_units + steps.size(),
            steps.begin};
  }

  ESTOC_DEVICE void start() {
    const auto count = static_cast<int>(problem_.queries.count_with_tail());
    int total = 0;
    ESTOC_NO_UNROLL
    for (int sequence = lane_index(); sequence < count; sequence += warp_threads) total += work_of(sequence).units();
    total = __reduce_add_sync(~0U, total);
    share_ = max(ceil_div(total, sharing_.workers), 1);
    offset_ = static_cast<int>(tiling_.head_tiles.divide(blockIdx.x)) * share_;
    left_ = min(max(total - offset_, 0), share_);
  }

  /// Moves on to the sequence that `offset_` falls in, looking at a warp's worth of them at a time.
  ESTOC_DEVICE Work find_sequence() {
    const int lane = lane_index();
    for (;;) {
      const Work work = work_of(sequence_ + lane);
      int end = work.units();
      ESTOC_UNROLL
      for (int distance = 1; distance < warp_threads; distance *= 2) {
        const int before = __shfl_up_sync(~0U, end, distance);
        if (lane >= distance) end += before;
      }
      const int skipped = __popc(__ballot_sync(~0U, end <= offset_));
      offset_ -= __reduce_max_sync(~0U, end <= offset_ ? end : 0);
      sequence_ += skipped;
      if (skipped < warp_threads)
        return shuffle_words(work, [&](auto word) { return __shfl_sync(~0U, word, skipped); });
    }
  }

  const AttentionProblem& problem_;
  const Tiling& tiling_;
  const Sharing& sharing_;
  int share_ = 0;
  int sequence_ = 0;
  int offset_ = 0;  // Into that sequence's units.
  int left_ = 0;
};

/// Whichever of the two the host chose.
template <int StepKeys>
class ForwardScheduler {
 public:
  ESTOC_DEVICE ForwardScheduler(const ForwardParams& params, bool records)
      : problem_(params.problem),
        sharing_(params.sharing),
        pieces_(params.sharing, records),
        ordered_(params.problem, params.tiling, params.sharing),
        stream_k_(params.problem, params.tiling, params.sharing) {}

  /// The first call waits for the previous kernel. If its tile depends on only one length, it is found before that,
  /// from a length that may be stale, and `prefetch` is given that guess.
  template <class Prefetch>
  ESTOC_DEVICE TokenTile next(Prefetch prefetch) {
    const bool can_guess = sharing_.workers == 0 && !problem_.queries.ends.present() && !problem_.keys.ends.present();
    if (!has_waited_ && !can_guess) wait();
    if (sharing_.workers > 0) return stream_k_.next(pieces_);
    TokenTile tile;
    ESTOC_NO_UNROLL
    for (;; ordered_.restart()) {
      arch::allow_stale_reads(!has_waited_);
      tile = ordered_.next();
      if (has_waited_) break;
      if (tile.seen.size() > 0) prefetch(tile);
      wait();
      if (problem_.keys.extent<int>(tile.sequence).length == tile.other_length) break;
    }
    if (tile.tokens > 0 && sharing_.split_tiles != nullptr) {
      pieces_.make_piece(tile, static_cast<int>(blockIdx.x - ordered_.rank()),
                         static_cast<int>(sharing_.sharers.divisor()) - 1);
    }
    return tile;
  }

  /// True only if `next` would find no more, which this says sooner.
  [[nodiscard]] ESTOC_DEVICE bool is_done() const { return sharing_.workers == 0 && ordered_.has_one_round(); }

 private:
  ESTOC_DEVICE void wait() {
    arch::allow_stale_reads(false);
    arch::wait_for_previous_kernel();
    pieces_.clear();
    has_waited_ = true;
  }

  const AttentionProblem& problem_;
  const Sharing& sharing_;
  bool has_waited_ = false;
  PieceRecorder pieces_;
  OrderedScheduler<Side::queries, StepKeys> ordered_;
  StreamKScheduler<StepKeys> stream_k_;
};

}  // namespace estoc::detail

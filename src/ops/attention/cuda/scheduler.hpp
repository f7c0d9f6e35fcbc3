// Attention's tile schedulers. They read the lengths on the device, so a call needs no plan and a graph can be replayed
// as they change. A whole warp makes each call, and all its lanes get the same answer.
#pragma once

#include "ops/attention/cuda/token_tile.hpp"

namespace estoc::detail {

/// Hands out whole tiles or, in a cluster, an equal piece of each to every CTA. A step is `StepTokens` of the others.
template <Side Own, int StepTokens>
class OrderedScheduler {
 public:
  ESTOC_DEVICE OrderedScheduler(const AttentionProblem& problem, const Tiling& tiling, const Sharing& sharing)
      : problem_(problem), tiling_(tiling), sharing_(sharing) {}

  ESTOC_DEVICE TokenTile next() {
    while (advance() < tiling_.tiles) {
      TokenTile tile(problem_, tiling_, Own, tile_at(index_));
      if (tile.tokens == 0) continue;
      if (sharing_.split > 1) {
        const int rank = static_cast<int>(blockIdx.x) % sharing_.split;
        const Span steps = tile.seen.in_steps_of(StepTokens);
        const int share = ceil_div(steps.size(), sharing_.split);
        tile.keep({steps.begin + rank * share, steps.begin + (rank + 1) * share}, StepTokens);
        tile.takes_sinks = rank == 0;
      }
      return tile;
    }
    return {};
  }

 private:
  static constexpr std::uint32_t before_first = UINT32_MAX;

  ESTOC_DEVICE std::uint32_t advance() {
    if (index_ == before_first && !sharing_.draws_first) {
      index_ = blockIdx.x / sharing_.split;
    } else if (sharing_.counter == nullptr) {
      index_ += gridDim.x / sharing_.split;
    } else {
      if (lane_index() == 0) index_ = atomicAdd(sharing_.counter, 1) + (sharing_.draws_first ? 0 : gridDim.x);
      index_ = __shfl_sync(~0U, index_, 0);
    }
    return index_;
  }

  /// Packed sequences follow one another, with a tile to spare for each, so finding one needs no prefix sum.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t tiles_before(int sequence) const {
    return tiling_.tokens.divide(static_cast<std::uint32_t>(sequences_of(problem_, Own).first_row(sequence))) +
           sequence;
  }

  [[nodiscard]] ESTOC_DEVICE TileId tile_at(std::uint32_t index) const {
    const Sequences& own = sequences_of(problem_, Own);
    const Sequences& others = sequences_of(problem_, other_than(Own));
    // The index falls in a run of sequences that have equally many tiles. A column is one tile of heads of one of them.
    int sequence = 0;
    std::uint32_t columns = tiling_.head_tiles.divisor();
    std::uint32_t tiles = 0;
    std::int64_t read = others.capacity;
    if (own.form == Sequences::Form::packed) {
      const std::uint32_t wanted = tiling_.head_tiles.divide(index);
      std::uint32_t begin = 0;
      std::uint32_t end = tiling_.head_tiles.divide(tiling_.tiles);
      for (auto after = static_cast<int>(own.count_with_tail()); sequence + 1 < after;) {
        const int middle = (sequence + after) / 2;
        const std::uint32_t before = tiles_before(middle);
        (before <= wanted ? sequence : after) = middle;
        (before <= wanted ? begin : end) = before;
      }
      index -= begin * columns;
      tiles = end - begin;
      read = others.length(sequence);
    } else {
      columns *= static_cast<std::uint32_t>(own.count);
      tiles = tiling_.tokens.divide(static_cast<std::uint32_t>(own.capacity) - 1) + 1;
    }
    const std::uint32_t widest = max(tiling_.section_tokens / static_cast<std::uint32_t>(max(read, 1)), 1U);
    const std::uint32_t width = ceil_div(columns, ceil_div(columns, widest));
    const std::uint32_t first_column = index / (width * tiles) * width;
    index -= first_column * tiles;
    const std::uint32_t own_width = min(width, columns - first_column);
    const auto [later, head_tile] = tiling_.head_tiles.divmod(first_column + index % own_width);
    // Under a causal mask the last queries see the most keys, and the first keys are seen by the most queries.
    const std::uint32_t rank = index / own_width;
    return {sequence + static_cast<int>(later), static_cast<int>(Own == Side::queries ? tiles - 1 - rank : rank),
            static_cast<int>(head_tile)};
  }

  const AttentionProblem& problem_;
  const Tiling& tiling_;
  const Sharing& sharing_;
  std::uint32_t index_ = before_first;
};

/// Lays the steps of all the tiles of queries end to end, and gives each worker an equal run of them, however unequal
/// the lengths are. A tile that several workers share is written in pieces, which `merge_pieces` puts together.
template <int StepKeys>
class StreamKScheduler {
 public:
  ESTOC_DEVICE StreamKScheduler(const AttentionProblem& problem, const Tiling& tiling, const Sharing& sharing)
      : problem_(problem), tiling_(tiling), sharing_(sharing) {}

  ESTOC_DEVICE TokenTile next() {
    if (share_ == 0) start();
    if (left_ == 0) return {};
    const Work work = find_sequence();
    const int into = offset_ % work.tile_units;
    const int units = min(work.tile_units - into, left_);
    const auto [worker, head_tile] = tiling_.head_tiles.divmod(blockIdx.x);
    TokenTile tile(problem_, tiling_, Side::queries,
                   {sequence_, offset_ / work.tile_units, static_cast<int>(head_tile)});
    offset_ += units;
    left_ -= units;
    if (units == work.tile_units) return tile;

    const int first_step = work.first_step + into - start_units;
    tile.keep({first_step, first_step + units}, StepKeys);
    tile.takes_sinks = into == 0;
    tile.piece = 2 * static_cast<int>(worker) + tile.takes_sinks;
    if (into > 0) {
      const int earlier = ceil_div(into, share_);
      const int followers = earlier + ceil_div(work.tile_units - into - units, share_);
      record({tile.place, tile.first_head, tile.tokens, static_cast<int>(worker) - earlier, followers});
    }
    return tile;
  }

 private:
  /// A unit is the time of one step. Starting a tile takes time too, even if it has no keys.
  static constexpr int start_units = 1;

  struct Work {
    int tiles = 0;
    int tile_units = 0;
    int first_step = 0;

    [[nodiscard]] ESTOC_DEVICE int units() const { return tiles * tile_units; }
  };

  /// Each of a sequence's tiles is charged for all the keys that any of them sees.
  [[nodiscard]] ESTOC_DEVICE Work work_of(int sequence) const {
    if (sequence >= problem_.queries.count_with_tail()) return {};
    const Sequences::Extent queries = problem_.queries.extent(sequence);
    const Band band = problem_.band_between(queries.length, problem_.keys.length(sequence));
    const Span steps = Span::of(band.keys_of({0, band.queries})).in_steps_of(StepKeys);
    const auto tokens = static_cast<std::uint32_t>(queries.room);
    return {static_cast<int>(tiling_.tokens.divide(tokens + tiling_.tokens.divisor() - 1)), start_units + steps.size(),
            steps.begin};
  }

  ESTOC_DEVICE void start() {
    record({});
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

  /// The first warp of the last warpgroup schedules in every kernel, and any others that do would write the same.
  ESTOC_DEVICE void record(const SplitTile& tile) const {
    if (threadIdx.x == blockDim.x - warpgroup_threads) sharing_.split_tiles[blockIdx.x] = tile;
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
  ESTOC_DEVICE explicit ForwardScheduler(const ForwardParams& params)
      : sharing_(params.sharing),
        ordered_(params.problem, params.tiling, params.sharing),
        stream_k_(params.problem, params.tiling, params.sharing) {}

  ESTOC_DEVICE TokenTile next() { return sharing_.workers > 0 ? stream_k_.next() : ordered_.next(); }

 private:
  const Sharing& sharing_;
  OrderedScheduler<Side::queries, StepKeys> ordered_;
  StreamKScheduler<StepKeys> stream_k_;
};

}  // namespace estoc::detail

#pragma once

#include <estoc/tile/tile_cursor.hpp>

#include "ops/attention/cuda/token_tile.hpp"

namespace estoc::detail {

/// One warp's keys and values, each a step ahead. Lane l looks up where key l of a step lies.
template <class Format, int StepKeys>
class KeyStream {
  using Tile = typename Format::Tile;
  static constexpr int row_chunks = Tile::row_bytes / 16;
  /// Neighbouring lanes share a row, so that each request is for a whole line.
  static constexpr int row_lanes = min(row_chunks, 8), pass_rows = warp_threads / row_lanes;

 public:
  ESTOC_DEVICE KeyStream(const ForwardParams& params, const TokenTile& tile, int first_key)
      : params_(params),
        tile_(tile),
        kv_head_(static_cast<int>(params.tiling.group.divide(tile.first_head))),
        first_(first_key) {
    look_up(first_);
  }

  /// Brings into L2 those of the first steps.
  ESTOC_DEVICE void prefetch(int steps) {
    ESTOC_NO_UNROLL
    for (int step = 0; step < steps && first_ < tile_.seen.end; ++step, first_ += StepKeys) {
      move_on();
      ESTOC_UNROLL
      for (int byte = 0; byte < Tile::row_bytes; byte += 128) {
        if (byte < params_.k.columns * params_.k.element_bytes)
          arch::prefetch_to_l2(params_.k.row(place_, kv_head_) + byte);
        if (byte < params_.v.columns * params_.v.element_bytes)
          arch::prefetch_to_l2(params_.v.row(place_, kv_head_) + byte);
      }
    }
  }

  /// Starts the next step's keys, or else its values, as one group of copies. Keys that no row sees become zeros.
  template <bool OfKeys>
  ESTOC_DEVICE void start(Tile& slot) {
    if (first_ < tile_.seen.end) {
      if constexpr (OfKeys) move_on();
      const bool is_whole = has_runs_ && first_ >= tile_.seen.begin && first_ + Tile::rows <= tile_.seen.end;
      const HeadRows& array = OfKeys ? params_.k : params_.v;
      is_whole ? copy<true>(slot, array) : copy<false>(slot, array);
    }
    arch::copy_async_commit();
    if constexpr (!OfKeys) first_ += StepKeys;
  }

 private:
  static constexpr int run_rows = 16;

  /// If `Whole`, all the rows and columns are there, and each run of rows lies in one page.
  template <bool Whole>
  ESTOC_DEVICE void copy(Tile& slot, const HeadRows& array) const {
    const std::byte* const own = array.row(place_, kv_head_);
    const int row = lane_index() / row_lanes, chunk = lane_index() % row_lanes;
    const int chunks = array.columns * array.element_bytes / 16 - chunk;
    const std::byte* from = nullptr;
    ESTOC_UNROLL
    for (int down = 0; down < Tile::rows; down += pass_rows) {
      from = Whole && down % run_rows != 0
                 ? from + pass_rows * array.token_bytes
                 : shuffle_words(own, [&](auto word) { return __shfl_sync(~0U, word, row + down); }) + 16 * chunk;
      const bool is_seen = tile_.seen.holds(first_ + row + down);
      ESTOC_UNROLL
      for (int across = 0; across < row_chunks; across += row_lanes) {
        arch::copy_async<16>(&cursor_.in(slot, down, 8 * across), from + 16 * across,
                             Whole || (is_seen && across < chunks) ? 16 : 0);
      }
    }
  }

  /// The page table is read a step ahead, and its entry is not touched until then, so that nothing waits for it.
  ESTOC_DEVICE void look_up(int first) {
    const Sequences& keys = params_.problem.keys;
    const int key = min(max(first + lane_index() % Tile::rows, tile_.seen.begin), tile_.seen.end - 1);
    const auto [entry, row] = params_.tiling.page.divmod(static_cast<std::uint32_t>(key));
    const bool is_paged = keys.form == Sequences::Form::paged;
    next_row_ = is_paged ? static_cast<int>(row) : tile_.others.row + key;
    next_batch_[0] = tile_.others.batch;
    if (!is_paged) return;
    // Even extending an s32's sign would wait for it, so the words are loaded one by one.
    const int* const words = table_row_ + entry * keys.page_table.column_stride * table_words_;
    next_batch_[0] = words[0];
    if (table_words_ == 2) next_batch_[1] = words[1];
  }

  ESTOC_DEVICE void move_on() {
    const auto low = static_cast<std::uint32_t>(next_batch_[0]);
    const std::int64_t batch = table_words_ == 2 ? std::int64_t{next_batch_[1]} << 32 | low : next_batch_[0];
    place_ = {Sequences::within(batch, static_cast<int>(params_.problem.keys.batches) - 1), next_row_};
    look_up(first_ + StepKeys);
  }

  const ForwardParams& params_;
  const TokenTile& tile_;
  int kv_head_;
  int first_;  // The warp's first key of the step that is being started.
  bool has_runs_ =
      min(params_.k.columns, params_.v.columns) == Format::head_size &&
      (params_.problem.keys.form != Sequences::Form::paged || params_.tiling.page.divisor() % run_rows == 0);
  Place place_;
  int table_words_ = params_.problem.keys.page_table.type == DType::s64 ? 2 : 1;
  const int* table_row_ = static_cast<const int*>(params_.problem.keys.page_table.data) +
                          tile_.sequence * params_.problem.keys.page_table.row_stride * table_words_;
  int next_batch_[2] = {};
  int next_row_ = 0;
  TileCursor<Tile> cursor_{lane_index() / row_lanes, lane_index() % row_lanes * 8};
};

}  // namespace estoc::detail

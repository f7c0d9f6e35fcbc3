// Numbering the tiles of a grouped problem, whose sizes only the GPU knows.
#pragma once

#include <cstdint>

#include <estoc/kernel/common/params.hpp>
#include <estoc/numeric/arithmetic.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc::detail {

/// The load bypasses L1, which may hold a stale number that was read for a prefetch, before the previous kernel ended.
ESTOC_DEVICE int number_at(const Grouping& grouping, std::int64_t index) {
  if (!grouping.wide) return __ldcg(static_cast<const int*>(grouping.values) + index * grouping.stride);
  const long long number = __ldcg(static_cast<const long long*>(grouping.values) + index * grouping.stride);
  return static_cast<int>(estoc::min(estoc::max(number, -1), INT32_MAX));
}

/// Where the rows of `group` end, in the run of `group_ids` from `begin` to `end`. The whole warp calls it.
ESTOC_DEVICE int end_of_run(const Grouping& grouping, int begin, int end, int group) {
  int own_end = end;
  ESTOC_UNROLL
  for (int row = 0; row < group_alignment; row += warp_threads) {
    const int index = begin + row + lane_index();
    if (index < end && number_at(grouping, index) != group) own_end = estoc::min(own_end, index);
  }
  return __reduce_min_sync(~0U, own_end);
}

/// In the aligned run that holds `row`, the rows before the result are in some group. The whole warp calls it. The
/// groups' own alignment is 1, or a multiple of the run's.
ESTOC_DEVICE int end_of_real_rows(const Grouping& grouping, int batch, int row, int rows) {
  if (grouping.kind == GroupKind::counts) return estoc::min(number_at(grouping, batch), rows);
  if (grouping.kind == GroupKind::group_ids) {
    const int begin = row / group_alignment * group_alignment;
    const int group = number_at(grouping, begin);
    return group < 0 || group >= grouping.groups
               ? 0
               : end_of_run(grouping, begin, estoc::min(begin + group_alignment, rows), group);
  }
  // With no padding between the groups, the real rows are all those before the largest end. With padding, each run
  // holds rows of one group at most: the first that ends after the run's start.
  const int run = grouping.alignment == 1 ? INT32_MAX : row / group_alignment * group_alignment;
  int earlier_end = 0;
  for (std::int64_t first = 0; first < grouping.groups; first += warp_threads) {
    const int end = first + lane_index() < grouping.groups ? number_at(grouping, first + lane_index()) : 0;
    const int owner = __ffs(__ballot_sync(~0U, end > run)) - 1;
    earlier_end = estoc::max(earlier_end, __reduce_max_sync(~0U, owner < 0 || lane_index() < owner ? end : 0));
    if (owner < 0) continue;
    const bool has_begun = earlier_end <= (run & -grouping.alignment);
    return has_begun ? estoc::min(__shfl_sync(~0U, end, owner), rows) : 0;
  }
  return estoc::min(earlier_end, rows);
}

struct GroupTile {
  int group = 0;
  int row = 0;
  int row_end = 0;
  int column = 0;  // In tiles.
  int first_k = 0;
  int end_k = 0;
};

/// A warp walks through the groups in windows of 32, one in each lane, and finds a tile among them by a prefix sum. So
/// no table is built, there is no limit on the groups, and empty ones and padding get no number.
class GroupTiles {
 public:
  ESTOC_DEVICE explicit GroupTiles(const GroupGrid& grid) : grid_(grid) {}

  /// Finds the tile with this number, which is never lower than the last one asked for, or returns false if there are
  /// not so many. The whole warp calls it.
  ESTOC_DEVICE bool find(std::uint32_t number, GroupTile& tile) {
    while (number - first_tile_ >= window_rows_ * grid_.columns) {
      if (next_segment_ >= segments()) return false;
      first_tile_ += window_rows_ * grid_.columns;
      read_window();
    }
    const auto [tile_row, column] = place_in_window(number - first_tile_);
    const int owner = __popc(__ballot_sync(~0U, rows_through_ <= tile_row));
    const int first_row = along_k() ? 0 : begin_;
    const int own_row = first_row + static_cast<int>(tile_row + own_rows() - rows_through_) * tile_height_;
    const int begin = __shfl_sync(~0U, begin_, owner);
    const int end = __shfl_sync(~0U, end_, owner);
    tile = {.group = __shfl_sync(~0U, group_, owner),
            .row = __shfl_sync(~0U, own_row, owner),
            .row_end = along_k() ? grid_.rows : end,
            .column = static_cast<int>(column),
            .first_k = along_k() ? begin : 0,
            .end_k = along_k() ? end : grid_.depth};
    if (is(GroupKind::group_ids)) tile.row_end = end_of_run(grid_.grouping, begin, end, tile.group);
    if (grid_.row_step > 0) tile.row_end = estoc::min(tile.row_end, tile.row + __shfl_sync(~0U, tile_height_, owner));
    return true;
  }

 private:
  struct TilePlace {
    std::uint32_t row;
    std::uint32_t column;
  };

  /// Tiles are walked in bands, down each column in turn. A band that spanned two groups would leave part of one for a
  /// later wave, which would read its weights from memory again. So bands stay inside a group, where that is known.
  [[nodiscard]] ESTOC_DEVICE TilePlace place_in_window(std::uint32_t number) const {
    std::uint32_t top = 0;
    std::uint32_t bottom = window_rows_;
    auto band = static_cast<std::uint32_t>(grid_.band);
    if (!is(GroupKind::group_ids)) {
      const int owner = __popc(__ballot_sync(~0U, rows_through_ * grid_.columns <= number));
      top = __shfl_sync(~0U, rows_through_ - own_rows(), owner);
      bottom = __shfl_sync(~0U, rows_through_, owner);
      if (bottom - top > band) band = ceil_div(bottom - top, ceil_div(bottom - top, band));
    }
    top += (number - top * grid_.columns) / (band * grid_.columns) * band;
    const std::uint32_t within = number - top * grid_.columns;
    const std::uint32_t height = estoc::min(band, bottom - top);
    return {top + within % height, within / height};
  }

  [[nodiscard]] ESTOC_DEVICE bool is(GroupKind kind) const {
    return grid_.grouping.present() && grid_.grouping.kind == kind;
  }
  [[nodiscard]] ESTOC_DEVICE bool along_k() const { return grid_.grouping.along_k(); }

  /// A lane's segment is a group or, with `group_ids`, a run of rows.
  [[nodiscard]] ESTOC_DEVICE int segments() const {
    return is(GroupKind::group_ids) ? ceil_div(grid_.rows, group_alignment) : grid_.batches;
  }

  [[nodiscard]] ESTOC_DEVICE std::uint32_t own_rows() const {
    const int rows = group_ < 0 ? 0 : along_k() ? grid_.rows : end_ - begin_;
    return grid_.tile_rows.divide(static_cast<std::uint32_t>(rows) + grid_.tile_rows.divisor() - 1);
  }

  template <class T, class Combine>
  ESTOC_DEVICE static T prefix(T value, Combine combine) {
    ESTOC_UNROLL
    for (int step = 1; step < warp_threads; step *= 2) {
      const T earlier = __shfl_up_sync(~0U, value, step);
      if (lane_index() >= step) value = combine(earlier, value);
    }
    return value;
  }

  ESTOC_DEVICE void read_window() {
    const int segment = next_segment_ + lane_index();
    const bool exists = segment < segments();
    next_segment_ += warp_threads;
    group_ = exists ? segment : -1;
    if (is(GroupKind::group_ids)) {
      begin_ = exists ? segment * group_alignment : 0;
      end_ = estoc::min(begin_ + group_alignment, grid_.rows);
      if (exists) group_ = number_at(grid_.grouping, begin_);
      if (group_ >= grid_.batches) group_ = -1;
    } else if (is(GroupKind::ends) || along_k()) {
      const int extent = along_k() ? grid_.depth : grid_.rows;
      const int previous = __shfl_sync(~0U, end_, warp_threads - 1);
      const int given = estoc::min(estoc::max(exists ? number_at(grid_.grouping, segment) : 0, previous), extent);
      end_ = prefix(estoc::min((given + grid_.depth_step - 1) & -grid_.depth_step, extent),
                    [](int first, int second) { return estoc::max(first, second); });
      begin_ = __shfl_up_sync(~0U, end_, 1);
      if (lane_index() == 0) begin_ = previous;
      begin_ = estoc::min((begin_ + grid_.grouping.alignment - 1) & -grid_.grouping.alignment, end_);
    } else {
      end_ = exists && is(GroupKind::counts) ? estoc::min(estoc::max(number_at(grid_.grouping, segment), 0), grid_.rows)
                                             : grid_.rows;
    }
    if (grid_.row_step > 0 && own_rows() > 0) {
      tile_height_ = (ceil_div(end_ - begin_, static_cast<int>(own_rows())) + grid_.row_step - 1) & -grid_.row_step;
    }
    rows_through_ = prefix(own_rows(), [](std::uint32_t first, std::uint32_t second) { return first + second; });
    window_rows_ = __shfl_sync(~0U, rows_through_, warp_threads - 1);
  }

  const GroupGrid& grid_;
  int next_segment_ = 0;
  std::uint32_t first_tile_ = 0;   // Of the window.
  std::uint32_t window_rows_ = 0;  // Of tiles.
  // This lane's segment.
  int group_ = -1;
  int begin_ = 0;  // Of its rows, or of its part of K.
  int end_ = 0;
  int tile_height_ = static_cast<int>(grid_.tile_rows.divisor());
  std::uint32_t rows_through_ = 0;  // The window's rows of tiles, up to and including this segment's.
};

}  // namespace estoc::detail

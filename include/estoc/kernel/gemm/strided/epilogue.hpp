// Storing a warp's accumulators through shared memory, so that its lanes write neighbouring elements of any D.
#pragma once

#include <estoc/kernel/common/element_epilogue.hpp>
#include <estoc/kernel/common/fragment_io.hpp>

namespace estoc::detail {

template <class Value, int Columns>
struct OutputPatch {
  static constexpr int rows = 16;
  static constexpr int columns = Columns;
  static constexpr int pitch = Columns + 4;

  /// Finishes and stores the patch. Lanes follow its rows or, if `down`, its columns. The whole warp calls it.
  ESTOC_DEVICE void store(const EpilogueParams& epilogue, const Place& place, bool down) {
    constexpr int count = rows * Columns / warp_threads;
    const int row = down ? lane_index() % rows : lane_index() / Columns;
    const int column = down ? lane_index() / rows : lane_index() % Columns;
    const int row_step = down ? 0 : warp_threads / Columns;
    const int column_step = down ? warp_threads / rows : 0;
    const int rows_left = place.row_end - place.corner.row - row;
    const int columns_left = place.column_end - place.corner.column - column;
    const int inside = rows_left <= 0 || columns_left <= 0 ? 0
                       : down                              ? ceil_div(columns_left, warp_threads / rows)
                                                           : ceil_div(rows_left, warp_threads / Columns);
    Value* const own = &values[row][column];
    const int own_step = row_step * pitch + column_step;
    __syncwarp();
    if (!epilogue.plain) {
      ESTOC_NO_UNROLL
      for (int i = 0; i < estoc::min(inside, count); ++i) {
        own[i * own_step] = finished(epilogue, own[i * own_step], place.corner.batch,
                                     place.corner.row + row + i * row_step, place.corner.column + column + i * column_step);
      }
    }
    const Matrix& d = epilogue.d.matrix;
    const std::int64_t first = d.offset(place.corner.batch, place.corner.row + row, place.corner.column + column);
    const std::int64_t step = d.offset(0, row_step, column_step);
    with_stored_type<Value>(d.type, [&]<class Stored>(Stored) {
      constexpr int together = 4;  // Loads that are in flight before their stores wait for them.
      Stored* to = static_cast<Stored*>(d.data) + first;
      ESTOC_NO_UNROLL
      for (int done = 0; done < estoc::min(inside, count); done += together) {
        Value held[together];
        ESTOC_UNROLL
        for (int i = 0; i < together; ++i) held[i] = own[(done + i) * own_step];
        ESTOC_UNROLL
        for (int i = 0; i < together; ++i, to += step) {
          if (done + i < inside) *to = static_cast<Stored>(held[i]);
        }
      }
    });
    __syncwarp();
  }

  alignas(16) Value values[rows][pitch];
};

}  // namespace estoc::detail

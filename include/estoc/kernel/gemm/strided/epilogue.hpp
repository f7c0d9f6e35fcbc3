// Storing a warp's accumulators through shared memory, so that its lanes write neighbouring elements of any D.
#pragma once

#include <estoc/kernel/common/element_epilogue.hpp>
#include <estoc/kernel/common/fragment_io.hpp>
#include <estoc/kernel/gemm/strided/config.hpp>

namespace estoc::detail {

/// Neighbouring elements that move together.
template <class T, int Width>
struct alignas(estoc::min(Width * sizeof(T), 16U)) AlignedRun {
  T elements[Width];
};

template <class Value, int Rows, int Columns>
struct OutputPatch {
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int pitch = Columns + 4;

  /// Finishes and stores the patch. The whole warp calls it.
  ESTOC_DEVICE void store(const StridedGemmParams& params, const Place& place) {
    const EpilogueParams& epilogue = params.epilogue;
    __syncwarp();
    if (!epilogue.plain) {
      const Lane<1> lane(place, params.stores_down);
      ESTOC_NO_UNROLL
      for (int i = 0; i < lane.count; ++i) {
        const int row = lane.row + i * lane.row_step, column = lane.column + i * lane.column_step;
        values[row][column] = finished(epilogue, values[row][column], place.corner.batch, place.corner.row + row,
                                       place.corner.column + column);
      }
      __syncwarp();
    }
    const Matrix& d = epilogue.d.matrix;
    params.stores_fours ? write(Lane<4>(place, false), d, place.corner)
                        : write(Lane<1>(place, params.stores_down), d, place.corner);
    __syncwarp();
  }

  alignas(16) Value values[rows][pitch];

 private:
  /// One lane's runs of `Width` elements that lie inside D. Neighbouring lanes follow a row or, if `down`, a column.
  template <int Width>
  struct Lane {
    static constexpr int across = Columns / Width;
    int row, column, row_step, column_step, count;

    ESTOC_DEVICE Lane(const Place& place, bool down)
        : row(down ? lane_index() % rows : lane_index() / across),
          column(down ? lane_index() / rows : lane_index() % across * Width),
          row_step(down ? 0 : warp_threads / across),
          column_step(down ? warp_threads / rows : 0) {
      const int rows_left = estoc::min(place.row_end - place.corner.row, rows) - row;
      const int columns_left = estoc::min(place.column_end - place.corner.column, Columns) - column;
      count = rows_left <= 0 || columns_left <= 0 ? 0
              : down                              ? ceil_div(columns_left, warp_threads / rows)
                                                  : ceil_div(rows_left, warp_threads / across);
    }
  };

  template <int Width>
  ESTOC_DEVICE void write(const Lane<Width>& lane, const Matrix& d, const arch::BoxOrigin& corner) const {
    constexpr int together = estoc::min(rows * Columns / Width / warp_threads, 4);  // Loads in flight before a store.
    const Value* const own = &values[lane.row][lane.column];
    const int own_step = lane.row_step * pitch + lane.column_step;
    const std::int64_t first = d.offset(corner.batch, corner.row + lane.row, corner.column + lane.column);
    const std::int64_t step = d.offset(0, lane.row_step, lane.column_step);
    with_stored_type<Value>(d.type, [&]<class Stored>(Stored) {
      Stored* to = static_cast<Stored*>(d.data) + first;
      ESTOC_NO_UNROLL
      for (int done = 0; done < lane.count; done += together) {
        AlignedRun<Stored, Width> runs[together];
        ESTOC_UNROLL
        for (int i = 0; i < together; ++i) {
          const auto run = reinterpret_cast<const AlignedRun<Value, Width>&>(own[(done + i) * own_step]);
          ESTOC_UNROLL
          for (int j = 0; j < Width; ++j) runs[i].elements[j] = static_cast<Stored>(run.elements[j]);
        }
        ESTOC_UNROLL
        for (int i = 0; i < together; ++i, to += step) {
          if (done + i < lane.count) *reinterpret_cast<AlignedRun<Stored, Width>*>(to) = runs[i];
        }
      }
    });
  }
};

}  // namespace estoc::detail

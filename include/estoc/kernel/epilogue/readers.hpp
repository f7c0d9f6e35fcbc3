// The visitors that load. What they fetch stays as bits until its chunk begins, since widening would wait for the load.
#pragma once

#include <cstdint>

#include <estoc/kernel/epilogue/visitor.hpp>

namespace estoc::detail {

/// One element of f32, f16 or bf16.
class FetchedElement {
 public:
  /// Past an edge it takes the nearest element.
  ESTOC_DEVICE void fetch(const Matrix& matrix, Place place, int row, int column) {
    row = estoc::min(place.corner.row + row, place.row_end - 1);
    column = estoc::min(place.corner.column + column, place.column_end - 1);
    bits_ = matrix.type == DType::f32 ? matrix.at<std::uint32_t>(place.corner.batch, row, column)
                                      : matrix.at<std::uint16_t>(place.corner.batch, row, column);
  }

  [[nodiscard]] ESTOC_DEVICE float widened(DType type) const {
    return type == DType::f32 ? bit_cast<float>(bits_) : widen_half(bits_, type);
  }

 private:
  std::uint32_t bits_ = 0;
};

/// A value for each row, which for a scalar is the same one. A lane has two rows throughout a tile.
class RowReader : public Visitor {
 public:
  ESTOC_DEVICE void begin_tile(const ExtraParams& extra, Place tile) {
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half) {
      fetched_[half].fetch(extra.io.matrix, tile, VisitedChunk::row(lane_index(), VisitedChunk::value_at(half, 0)), 0);
    }
  }
  ESTOC_DEVICE void begin_chunk(const ExtraParams& extra) {
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half) values_[half] = fetched_[half].widened(extra.io.matrix.type);
  }
  [[nodiscard]] ESTOC_DEVICE float argument(int i) const { return values_[VisitedChunk::row(0, i) / 8]; }

 private:
  FetchedElement fetched_[2];
  float values_[2];
};

/// A value for each column. Each lane loads one of a chunk's, and shuffles hand them to the lanes that hold the column.
class ColumnReader : public Visitor {
 public:
  ESTOC_DEVICE void fetch_chunk(const ExtraParams& extra, Place chunk) {
    fetched_.fetch(extra.io.matrix, chunk, 0, lane_index());
  }
  ESTOC_DEVICE void begin_chunk(const ExtraParams& extra) {
    const float own = fetched_.widened(extra.io.matrix.type);
    ESTOC_UNROLL
    for (int nth = 0; nth < VisitedChunk::count / 2; ++nth) {
      const int upper = VisitedChunk::value_at(0, nth);
      chunk_.values[upper] = __shfl_sync(~0U, own, VisitedChunk::column(lane_index(), upper));
      chunk_.values[VisitedChunk::value_at(1, nth)] = chunk_.values[upper];
    }
  }
  [[nodiscard]] ESTOC_DEVICE float argument(int i) const { return chunk_.values[i]; }

 private:
  FetchedElement fetched_;
  VisitedChunk chunk_;
};

class MatrixReader : public Visitor {
 public:
  ESTOC_DEVICE static void prefetch(const ExtraParams& extra, Place tile, int columns) {
    if (extra.by_tma) prefetch_rows(extra.io.matrix, tile, columns);
  }
  ESTOC_DEVICE void fetch_chunk(const ExtraParams& extra, Place chunk) {
    FragmentIo(extra.io).fetch<VisitedChunk>(fetched_, chunk);
  }
  ESTOC_DEVICE void begin_chunk(const ExtraParams& extra) {
    chunk_ = FragmentIo(extra.io).widen<VisitedChunk>(fetched_);
  }
  [[nodiscard]] ESTOC_DEVICE float argument(int i) const { return chunk_.values[i]; }

 private:
  std::uint32_t fetched_[VisitedChunk::count] = {};
  VisitedChunk chunk_;
};

}  // namespace estoc::detail

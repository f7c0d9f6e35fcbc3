// Matrices in global memory, whose extents and strides are known only at run time, and their tiles of constant size.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/config.hpp>
#include <estoc/numeric/arithmetic.hpp>
#include <estoc/tile/device/geometry.hpp>

namespace estoc {

/// A view, to pass to a kernel by value. Strides count elements, and may be negative, or 0 to broadcast.
template <class T>
struct GlobalMatrix {
  T* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = columns;
  std::int64_t column_stride = 1;

  ESTOC_HOST_DEVICE T& operator()(std::int64_t row, std::int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }

  /// How many tiles of this size cover it: `x` across and `y` down.
  [[nodiscard]] ESTOC_HOST_DEVICE Extent tiles(int tile_rows, int tile_columns) const {
    return blocks_covering({columns, rows}, {tile_columns, tile_rows});
  }

  template <class Const, class = std::enable_if_t<std::is_same_v<Const, const T>>>
  ESTOC_HOST_DEVICE operator GlobalMatrix<Const>() const {  // NOLINT(google-explicit-constructor): as for pointers.
    return {data, rows, columns, row_stride, column_stride};
  }
};

/// A `Rows` by `Columns` window on a matrix. At an edge, only its first `valid_rows` and `valid_columns` exist.
template <class T, int Rows, int Columns>
struct GlobalTile {
  using Element = std::remove_const_t<T>;
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;

  T* data = nullptr;
  int valid_rows = 0;
  int valid_columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE bool contains(int row, int column) const {
    return row < valid_rows && column < valid_columns;
  }

  ESTOC_HOST_DEVICE T& operator()(int row, int column) const { return data[row * row_stride + column * column_stride]; }
};

template <class T>
ESTOC_HOST_DEVICE GlobalMatrix<T> transposed(const GlobalMatrix<T>& matrix) {
  return {matrix.data, matrix.columns, matrix.rows, matrix.column_stride, matrix.row_stride};
}

template <class T, int Rows, int Columns>
ESTOC_HOST_DEVICE GlobalTile<T, Columns, Rows> transposed(const GlobalTile<T, Rows, Columns>& tile) {
  return {tile.data, tile.valid_columns, tile.valid_rows, tile.column_stride, tile.row_stride};
}

/// `row` and `column` count tiles, and are not negative. A tile beyond the matrix contains nothing.
template <int Rows, int Columns, class T>
ESTOC_HOST_DEVICE GlobalTile<T, Rows, Columns> tile_of(const GlobalMatrix<T>& matrix, std::int64_t row,
                                                       std::int64_t column) {
  static_assert(Rows > 0 && Columns > 0, "a tile's extents must be positive");
  const int valid_rows = static_cast<int>(max(min(matrix.rows - row * Rows, Rows), 0));
  const int valid_columns = static_cast<int>(max(min(matrix.columns - column * Columns, Columns), 0));
  T* first = valid_rows > 0 && valid_columns > 0 ? &matrix(row * Rows, column * Columns) : matrix.data;
  return {first, valid_rows, valid_columns, matrix.row_stride, matrix.column_stride};
}

/// A tile of a tile, such as a warp's part of its block's.
template <int Rows, int Columns, class T, int OuterRows, int OuterColumns>
ESTOC_HOST_DEVICE GlobalTile<T, Rows, Columns> tile_of(const GlobalTile<T, OuterRows, OuterColumns>& tile, int row,
                                                       int column) {
  const GlobalMatrix<T> valid{tile.data, tile.valid_rows, tile.valid_columns, tile.row_stride, tile.column_stride};
  return tile_of<Rows, Columns>(valid, row, column);
}

}  // namespace estoc

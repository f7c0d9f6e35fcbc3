#pragma once

#include <estoc/config.hpp>
#include <estoc/layout/for_kernels.hpp>
#include <estoc/tile/box.hpp>

namespace estoc {

/// A matrix in shared memory, laid out as TMA writes it and wgmma reads it: cut into slabs of columns that follow one
/// another, each row-major and swizzled so that a column of 16-byte pieces touches every bank once.
/// The type fixes the layout, and the tensor map's box, the descriptor and the byte count all follow from that.
template <class T, int Rows, int Columns>
struct SharedTile {
  using Element = T;
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int row_bytes = Columns * sizeof(T);
  static constexpr int bytes = Rows * row_bytes;
  static_assert(Rows % 8 == 0 && row_bytes % 16 == 0, "a shared tile is a multiple of 8 rows by 16 bytes");

  /// Odd widths are left in one plain slab: its rows start in different banks anyway, and it moves as one box.
  static constexpr int swizzle_bytes = row_bytes % 128 == 0 ? 128 : row_bytes % 64 == 0 ? 64 : row_bytes == 32 ? 32 : 0;
  static constexpr int slab_columns = swizzle_bytes == 0 ? Columns : swizzle_bytes / sizeof(T);

  /// (row, column) to element offset, before the swizzle and after it.
  static constexpr Layout slabs = blocked_product(row_major(Rows, slab_columns), row_major(1, Columns / slab_columns));
  static constexpr SwizzledLayout layout{recast(Swizzle{floor_log2(swizzle_bytes / 16), 4, 3}, 8, 8 * sizeof(T)),
                                         slabs};

  /// The box of one slab, or of one of its `slices` equal runs of rows.
  static constexpr Box box(int slices = 1) { return {Rows / slices, slab_columns, sizeof(T), swizzle_bytes}; }

  ESTOC_DEVICE T& operator()(int row, int column) { return elements[at<layout>(row, column)]; }
  ESTOC_DEVICE const T& operator()(int row, int column) const { return elements[at<layout>(row, column)]; }

  /// The swizzle acts on absolute addresses, so the tile starts where its pattern does.
  alignas(max(8 * swizzle_bytes, 128)) T elements[Rows * Columns];
};

namespace detail {

/// How a tile lies in slabs, which is what a wgmma descriptor says. tensor.hpp specialises it for views.
template <class Tile>
struct SlabsOf {
  static constexpr bool transposed = false;
  static constexpr int swizzle_bytes = Tile::swizzle_bytes;
  static constexpr int columns = Tile::slab_columns;

  /// Both are from before the swizzle. `row` and `column` are those in memory, where a row is contiguous.
  ESTOC_DEVICE static const void* start(const Tile& tile) { return tile.elements; }
  ESTOC_HOST_DEVICE static constexpr int offset(int row, int column) { return at<Tile::slabs>(row, column); }
};

}  // namespace detail
}  // namespace estoc

// When neighbouring values of one thread can move in one instruction. The layouts that are constants are checked at
// compile time, and pointers and strides at run time.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/global_matrix.hpp>
#include <estoc/tile/tensor.hpp>
#include <estoc/tile/thread_index.hpp>

namespace estoc::detail {

template <class Tile>
inline constexpr bool is_global_tile = false;
template <class T, int Rows, int Columns>
inline constexpr bool is_global_tile<GlobalTile<T, Rows, Columns>> = true;

template <class Owners>
ESTOC_DEVICE int owner_index() {
  constexpr auto threads = static_cast<unsigned>(size(Owners::layout.mode(0)));
  return static_cast<int>(static_cast<unsigned>(thread_index()) % threads);
}

/// Whether each aligned run of `width` indices in one of a layout's two modes lies at an aligned run of offsets.
ESTOC_PORTABLE constexpr bool keeps_runs(const Layout& layout, int mode, int width) {
  const Layout leaves = coalesce(select(layout, {mode, 1 - mode}));
  bool keeps = size(layout.mode(mode)) % width == 0 && leaves.stride.leaves[0] == 1;
  for (int leaf = 0; leaf < leaves.shape.leaf_count; ++leaf) {
    keeps = keeps && (leaf == 0 ? leaves.shape : leaves.stride).leaves[leaf] % width == 0;
  }
  return keeps;
}

/// Vectors of `Width` elements, between the threads of `Owners` and a tensor or a `GlobalTile`.
template <class Owners, class Tile, int Width>
class VectorAccess {
  using Element = typename Tile::Element;
  static constexpr int bytes = Width * sizeof(Element);

  static constexpr bool along_row =
      Width == 1 || (Owners::columns % Width == 0 &&
                     keeps_runs(compose(row_major(Owners::rows, Owners::columns), Owners::layout), 1, Width));
  static constexpr bool down_column = Owners::rows % Width == 0 && keeps_runs(Owners::layout, 1, Width);

  ESTOC_PORTABLE static constexpr bool tile_keeps_vectors() {
    if constexpr (is_global_tile<Tile> || Width == 1) {
      return true;
    } else {
      constexpr Swizzle swizzle = swizzle_of(Tile::layout);
      constexpr bool is_contiguous = keeps_runs(unswizzled(Tile::layout), along_row ? 1 : 0, Width);
      return is_contiguous && (swizzle.bits == 0 || (std::int64_t{1} << swizzle.base) % Width == 0);
    }
  }

 public:
  static_assert(Owners::rows == Tile::rows && Owners::columns == Tile::columns,
                "a tile must have the rows and columns of the partition that copies it");
  static_assert(Width == 1 || (is_power_of_two(bytes) && bytes <= 16), "a vector must be 2, 4, 8 or 16 bytes");
  static_assert(along_row || down_column,
                "a vector must be contiguous and aligned in the partition: a run of one thread's values");
  static_assert(tile_keeps_vectors(), "a vector must be contiguous and aligned in the tensor's layout and its swizzle");

  /// Whether every vector is contiguous and aligned.
  ESTOC_DEVICE static bool is_aligned(const Tile& tile) {
    constexpr bool is_view = requires { tile.origin; };
    if constexpr (Width == 1) {
      return true;
    } else if constexpr (is_global_tile<Tile>) {
      const std::int64_t within = along_row ? tile.column_stride : tile.row_stride;
      const std::int64_t between = along_row ? tile.row_stride : tile.column_stride;
      constexpr bool is_one_line = (along_row ? Tile::rows : Tile::columns) == 1;
      return within == 1 && (is_one_line || between % Width == 0) && is_multiple(tile.data);
    } else if constexpr (is_view) {
      return tile.origin % Width == 0 && is_multiple(tile.elements);
    } else {
      static_assert(alignof(Tile) % bytes == 0, "a tensor must be aligned to its vectors");
      return true;
    }
  }

  /// Whether no vector crosses the edge of the matrix.
  ESTOC_DEVICE static bool is_whole(const Tile& tile) {
    if constexpr (is_global_tile<Tile>) {
      return (along_row ? tile.valid_columns : tile.valid_rows) % Width == 0;
    } else {
      return true;
    }
  }

  /// Calls `visit(value, first, valid)` for each of this thread's vectors, which `is_aligned` has approved: the number
  /// of its first value, the address of that element, and how many of its elements are in the matrix.
  template <class Target, class Visit>
  ESTOC_DEVICE static void for_each(Target& tile, Visit visit) {
    const int thread = owner_index<Owners>();
    if constexpr (is_global_tile<Tile>) {
      const std::int64_t row_stride = Width > 1 && !along_row ? 1 : tile.row_stride;
      const std::int64_t column_stride = Width > 1 && along_row ? 1 : tile.column_stride;
      const int rows_left = tile.valid_rows - Owners::row(thread, 0);
      const int columns_left = tile.valid_columns - Owners::column(thread, 0);
      // One pointer takes constant steps. An offset for each vector would be hoisted out of loops, into registers.
      auto* first = tile.data + Owners::row(thread, 0) * row_stride + Owners::column(thread, 0) * column_stride;
      ESTOC_UNROLL
      for (int value = 0, row = 0, column = 0; value < Owners::count; value += Width) {
        first += (Owners::row(0, value) - row) * row_stride + (Owners::column(0, value) - column) * column_stride;
        row = Owners::row(0, value);
        column = Owners::column(0, value);
        const int valid = estoc::min(along_row ? columns_left - column : rows_left - row, Width);
        visit(value, first, row < rows_left && column < columns_left ? valid : 0);
      }
    } else {
      ESTOC_UNROLL
      for (int value = 0; value < Owners::count; value += Width) {
        visit(value, &tile(Owners::row(thread, value), Owners::column(thread, value)), Width);
      }
    }
  }

 private:
  ESTOC_DEVICE static bool is_multiple(const void* address) {
    return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
  }
};

/// `Width` elements that move as one. They travel as one integer: nvcc splits the store of a struct such as uint4,
/// to share its parts with the slower path beside it.
template <class T, int Width>
struct Vector {
  static constexpr int bytes = Width * sizeof(T);
  using Bits = std::conditional_t<
      Width == 1, T,
      std::conditional_t<
          bytes == 16, __uint128_t,
          std::conditional_t<bytes == 8, std::uint64_t, std::conditional_t<bytes == 4, std::uint32_t, std::uint16_t>>>>;

  ESTOC_DEVICE void load(const T* first) {
    const Bits bits = *reinterpret_cast<const Bits*>(first);
    memcpy(static_cast<void*>(elements), &bits, bytes);
  }

  ESTOC_DEVICE void store(T* first) const {
    if constexpr (Width == 1) {
      *first = elements[0];
    } else {
      std::uint64_t halves[2] = {};  // nvcc would keep a 128-bit target of memcpy on the stack.
      memcpy(halves, elements, bytes);
      *reinterpret_cast<Bits*>(first) = static_cast<Bits>(__uint128_t{halves[1]} << 64 | halves[0]);
    }
  }

  T elements[Width];
};

}  // namespace estoc::detail

#pragma once

#include <cstdint>

#include <estoc/numeric/packed.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc {

/// A `SharedTile` of u4, s4 or e2m1, two to a byte along each row with the even column low. TMA moves it as it does any
/// tile: the tensor's extents and strides and the corner all count 4-bit elements, and a corner's column is a multiple
/// of 32. `as_bytes()` is the same memory as a tile of bytes, for ldmatrix and vector loads.
template <class T, int Rows, int Columns>
struct PackedSharedTile : private SharedTile<std::uint8_t, Rows, Columns / 2> {
  static_assert(bits_of<T> == 4 && Columns % 32 == 0, "a packed tile's rows are a multiple of 32 4-bit elements");
  using Bytes = SharedTile<std::uint8_t, Rows, Columns / 2>;
  using Element = T;
  using Bytes::bytes;
  using Bytes::elements;
  using Bytes::rows;
  static constexpr int columns = Columns;

  static constexpr Box box(int slices = 1) {
    return {Rows / slices, 2 * Bytes::slab_columns, 1, Bytes::swizzle_bytes, 2};
  }

  [[nodiscard]] ESTOC_DEVICE Bytes& as_bytes() { return *this; }
  [[nodiscard]] ESTOC_DEVICE const Bytes& as_bytes() const { return *this; }

  /// By value, since half a byte has no address.
  ESTOC_DEVICE T operator()(int row, int column) const {
    return load_packed<T>(&as_bytes()(row, column / 2), column % 2);
  }

  /// Two threads must not set the halves of one byte at once.
  ESTOC_DEVICE void set(int row, int column, T value) { store_packed(&as_bytes()(row, column / 2), column % 2, value); }
};

namespace detail {

template <class T, int Rows, int Columns>
struct SlabsOf<PackedSharedTile<T, Rows, Columns>> {
  static_assert(bits_of<T> >= 8, "wgmma has no 4-bit types: widen the elements into a RegisterOperand or a SharedTile");
};

}  // namespace detail
}  // namespace estoc

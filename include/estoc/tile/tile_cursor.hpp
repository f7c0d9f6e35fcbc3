#pragma once

#include <cstddef>
#include <type_traits>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc {

/// A thread's own place in every `SharedTile` of one type, such as those of a pipeline's stages. Going through the
/// swizzled layout costs half a dozen instructions each time. A cursor does that once, and then reaches the places at
/// constant distances from its own by one XOR:
///
///     const TileCursor<Tile> own(lane / 4, lane % 4);
///     float x = own.in(tiles[stage], 8, 16);  // tiles[stage](lane / 4 + 8, lane % 4 + 16)
///
/// The swizzle is linear over XOR, not over addition. So within 8 rows and within one slab of columns, a distance must
/// have no bit in common with the cursor's own place.
template <class Tile>
class TileCursor {
  static_assert(Tile::swizzle_bytes != 0, "a cursor needs a swizzled tile: a plain one is indexed as quickly");
  using Element = typename Tile::Element;
  static constexpr int element_bytes = sizeof(Element);

 public:
  ESTOC_DEVICE TileCursor(int row, int column) : offset_(byte_offset(row, column)) {
    arch::pin(offset_);  // Or the compiler works the offset out again, inside the loop, to save its register.
  }

  /// The element so many rows down and columns across or, as a `T`, the vector that starts there.
  template <class T = Element, class Same>
  [[nodiscard]] ESTOC_DEVICE auto& in(Same& tile, int rows = 0, int columns = 0) const {
    static_assert(std::is_same_v<const Same, const Tile>, "a cursor serves only tiles of its own type");
    constexpr int low_bits = Tile::swizzle_bytes - 1;  // Those that the swizzle changes.
    const int across = at<Tile::slabs>(0, columns) * element_bytes;
    const int down = at<Tile::slabs>(rows, 0) * element_bytes;
    const int flipped = (across & low_bits) ^ (byte_offset(rows & 7, 0) & low_bits);
    using Byte = std::conditional_t<std::is_const_v<Same>, const std::byte, std::byte>;
    using Result = std::conditional_t<std::is_const_v<Same>, const T, T>;
    return *reinterpret_cast<Result*>(reinterpret_cast<Byte*>(tile.elements) + (offset_ ^ flipped) + down +
                                      (across & ~low_bits));
  }

 private:
  ESTOC_DEVICE static int byte_offset(int row, int column) { return at<Tile::layout>(row, column) * element_bytes; }

  int offset_;
};

}  // namespace estoc

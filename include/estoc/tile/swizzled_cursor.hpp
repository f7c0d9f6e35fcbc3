#pragma once

#include <cstddef>

#include <estoc/config.hpp>

namespace estoc::detail {

/// A thread's own place in a `SharedTile` of 128-byte rows. Places near it cost one XOR, where going through the tile's
/// layout each time costs half a dozen instructions.
class SwizzledCursor {
 public:
  static constexpr int row_bytes = 128;

  SwizzledCursor() = default;

  /// The offset counts from `origin`, which is aligned as the tile is.
  template <class Tile>
  ESTOC_DEVICE SwizzledCursor(const void* origin, const Tile& tile, int row, int byte)
      : offset_(static_cast<int>(reinterpret_cast<const std::byte*>(&tile(row, byte / element_bytes<Tile>)) -
                                 static_cast<const std::byte*>(origin))) {
    static_assert(Tile::swizzle_bytes == row_bytes);
  }

  /// So many rows down and bytes across. Adding either to the cursor's own must not carry, within 8 rows or 128 bytes.
  template <class T>
  [[nodiscard]] ESTOC_DEVICE T* at(std::byte* origin, int rows, int bytes = 0) const {
    return reinterpret_cast<T*>(origin + (offset_ ^ bytes ^ rows % 8 * 16) + rows * row_bytes);
  }

 private:
  template <class Tile>
  static constexpr int element_bytes = sizeof(typename Tile::Element);

  int offset_;
};

}  // namespace estoc::detail

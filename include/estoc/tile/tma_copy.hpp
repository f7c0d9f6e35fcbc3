// Moving a whole `SharedTile` by TMA. One thread makes each call, with a map made from the tile's `box`.
// A `corner` is an `arch::Coord` of the map's rank, or an `arch::BoxOrigin` for rank 3. The tile's columns run along
// the map's first axis, and its rows along the second.
#pragma once

#include <type_traits>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc {

/// The blocks of a cluster that need the same tile. Each loads one slice of its rows, for all of them.
template <int Slices = 1>
struct Multicast {
  int slice = 0;
  std::uint16_t ranks = 0;  ///< A bit for each of the blocks.
};

namespace detail {

ESTOC_DEVICE arch::BoxOrigin moved_origin(arch::BoxOrigin origin, int columns, int rows) {
  return {origin.column + columns, origin.row + rows, origin.batch};
}

template <int Rank>
ESTOC_DEVICE arch::Coord<Rank> moved_origin(arch::Coord<Rank> origin, int columns, int rows) {
  static_assert(Rank >= 2, "a tile has rows, so its tensor map needs rank 2 or more");
  origin.index[0] += columns;
  origin.index[1] += rows;
  return origin;
}

/// Calls `visit(offset in the tile, origin in the tensor)` for each box of one slice.
template <class Tile, int Slices, class Origin = arch::BoxOrigin, class Visit>
ESTOC_DEVICE void for_each_box(Origin corner, int slice, Visit visit) {
  static_assert(Tile::rows % (8 * Slices) == 0, "each block's slice of a tile must be a multiple of 8 rows");
  constexpr bool is_packed = requires { typename Tile::Bytes; };
  if constexpr (is_packed) {
    // The map of a `PackedSharedTile` is one of bytes, so its column is half of the corner's.
    for_each_box<typename Tile::Bytes, Slices>(moved_origin(corner, -arch::detail::coord_of(corner).index[0] / 2, 0),
                                               slice, visit);
  } else {
    const int row = slice * (Tile::rows / Slices);
    ESTOC_UNROLL
    for (int column = 0; column < Tile::columns; column += Tile::slab_columns) {
      visit(at<Tile::slabs>(row, column), moved_origin(corner, column, row));
    }
  }
}

template <int Slices, class Origin = arch::BoxOrigin>
ESTOC_DEVICE void load_box(void* shared, const arch::TensorMap& map, Origin origin, arch::Barrier& landed,
                           Multicast<Slices> multicast, arch::Eviction eviction) {
  if constexpr (Slices == 1) {
    arch::tma_load(shared, map, origin, landed, eviction);
  } else {
    arch::tma_load_multicast(shared, map, origin, landed, multicast.ranks, eviction);
  }
}

}  // namespace detail

/// `Tile::bytes` land on `landed` in every block that takes part, zero-filled edges included.
template <class Tile, int Slices = 1, class Origin = arch::BoxOrigin>
ESTOC_DEVICE void load_tile(Tile& tile, const arch::TensorMap& map, Origin corner, arch::Barrier& landed,
                            Multicast<Slices> multicast = {}, arch::Eviction eviction = arch::Eviction::normal) {
  detail::for_each_box<Tile, Slices>(corner, multicast.slice, [&](int offset, auto origin) {
    detail::load_box(tile.elements + offset, map, origin, landed, multicast, eviction);
  });
}

/// Brings into L2 what the same `load_tile` would read.
template <class Tile, int Slices = 1, class Origin = arch::BoxOrigin>
ESTOC_DEVICE void prefetch_tile(const arch::TensorMap& map, Origin corner, Multicast<Slices> multicast = {}) {
  detail::for_each_box<Tile, Slices>(corner, multicast.slice,
                                     [&](int /*offset*/, auto origin) { arch::tma_prefetch(map, origin); });
}

/// Starts one group of stores, and commits it. Every thread that wrote the tile has first called
/// `arch::fence_async_shared`. The caller must `arch::tma_store_wait_read` before the tile is reused and before it
/// exits.
template <class Tile, class Origin = arch::BoxOrigin>
ESTOC_DEVICE void store_tile(const arch::TensorMap& map, Origin corner, const Tile& tile,
                             arch::Eviction eviction = arch::Eviction::normal) {
  detail::for_each_box<Tile, 1>(
      corner, 0, [&](int offset, auto origin) { arch::tma_store(map, origin, tile.elements + offset, eviction); });
  arch::tma_store_commit();
}

/// As `store_tile`, but adds the tile's floats to the tensor's. L2 does that, so the block never waits for them.
template <class Tile, class Origin = arch::BoxOrigin>
ESTOC_DEVICE void add_tile(const arch::TensorMap& map, Origin corner, const Tile& tile) {
  static_assert(std::is_same_v<typename Tile::Element, float>, "TMA adds tiles of floats");
  detail::for_each_box<Tile, 1>(corner, 0,
                                [&](int offset, auto origin) { arch::tma_add(map, origin, tile.elements + offset); });
  arch::tma_store_commit();
}

}  // namespace estoc

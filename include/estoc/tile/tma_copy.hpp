// Moving a whole `SharedTile` by TMA. One thread makes each call, with a map made from the tile's `box`.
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

/// Calls `visit(offset in the tile, origin in the tensor)` for each box of one slice.
template <class Tile, int Slices, class Visit>
ESTOC_DEVICE void for_each_box(arch::BoxOrigin corner, int slice, Visit visit) {
  static_assert(Tile::rows % (8 * Slices) == 0, "each block's slice of a tile must be a multiple of 8 rows");
  const int row = slice * (Tile::rows / Slices);
  ESTOC_UNROLL
  for (int column = 0; column < Tile::columns; column += Tile::slab_columns) {
    visit(at<Tile::slabs>(row, column), arch::BoxOrigin{corner.column + column, corner.row + row, corner.batch});
  }
}

template <int Slices>
ESTOC_DEVICE void load_box(void* shared, const arch::TensorMap& map, arch::BoxOrigin origin, arch::Barrier& landed,
                           Multicast<Slices> multicast, arch::Eviction eviction) {
  if constexpr (Slices == 1) {
    arch::tma_load(shared, map, origin, landed, eviction);
  } else {
    arch::tma_load_multicast(shared, map, origin, landed, multicast.ranks, eviction);
  }
}

}  // namespace detail

/// `Tile::bytes` land on `landed` in every block that takes part, zero-filled edges included.
template <class Tile, int Slices = 1>
ESTOC_DEVICE void load_tile(Tile& tile, const arch::TensorMap& map, arch::BoxOrigin corner, arch::Barrier& landed,
                            Multicast<Slices> multicast = {}, arch::Eviction eviction = arch::Eviction::normal) {
  detail::for_each_box<Tile, Slices>(corner, multicast.slice, [&](int offset, arch::BoxOrigin origin) {
    detail::load_box(tile.elements + offset, map, origin, landed, multicast, eviction);
  });
}

/// Brings into L2 what the same `load_tile` would read.
template <class Tile, int Slices = 1>
ESTOC_DEVICE void prefetch_tile(const arch::TensorMap& map, arch::BoxOrigin corner, Multicast<Slices> multicast = {}) {
  detail::for_each_box<Tile, Slices>(corner, multicast.slice,
                                     [&](int /*offset*/, arch::BoxOrigin origin) { arch::tma_prefetch(map, origin); });
}

/// Starts one group of stores. Every thread that wrote the tile has first called `arch::fence_async_shared`.
template <class Tile>
ESTOC_DEVICE void store_tile(const arch::TensorMap& map, arch::BoxOrigin corner, const Tile& tile,
                             arch::Eviction eviction = arch::Eviction::normal) {
  detail::for_each_box<Tile, 1>(corner, 0, [&](int offset, arch::BoxOrigin origin) {
    arch::tma_store(map, origin, tile.elements + offset, eviction);
  });
  arch::tma_store_commit();
}

/// As `store_tile`, but adds the tile's floats to the tensor's. L2 does that, so the block never waits for them.
template <class Tile>
ESTOC_DEVICE void add_tile(const arch::TensorMap& map, arch::BoxOrigin corner, const Tile& tile) {
  static_assert(std::is_same_v<typename Tile::Element, float>, "TMA adds tiles of floats");
  detail::for_each_box<Tile, 1>(
      corner, 0, [&](int offset, arch::BoxOrigin origin) { arch::tma_add(map, origin, tile.elements + offset); });
  arch::tma_store_commit();
}

}  // namespace estoc

// Storing one warp's accumulators on Hopper: through shared memory and TMA where that can write D, and else directly.
#pragma once

#include <estoc/kernel/common/epilogue.hpp>
#include <estoc/kernel/gemm/hopper/config.hpp>
#include <estoc/tile/staged_store.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

/// The first of a tile's rows that a consumer warp's warpgroup multiplies.
ESTOC_DEVICE int warpgroup_row(int warp) { return warp / warpgroup_warps * wgmma_rows; }

/// Where a consumer warp's 16 rows of a tile lie in D.
template <class TileScheduler>
ESTOC_DEVICE Place warp_place(const TileScheduler& scheduler, const WorkTile& tile, int warp) {
  return {{tile.corner.column, tile.corner.row + wgmma_rows / warpgroup_warps * warp, tile.corner.batch},
          scheduler.row_end(tile),
          scheduler.column_end(tile)};
}

/// The functor of the library's own kernels. An author's is a `FusedFunctor`.
struct Unchanged {
  template <class Output, bool LoadsEarly>
  struct Warp {};
};

/// A chunk of 32-bit elements on its way to TMA. As many as fit lie over the warp's `StagedStore`.
using Slice32 = SharedTile<float, 16, warp_threads>;

template <class Store, class Acc>
inline constexpr bool stages_32bit = Acc::columns % Slice32::columns == 0 && sizeof(Store) % sizeof(Slice32) == 0 &&
                                     alignof(Store) >= alignof(Slice32);

/// The axis along which a tile may end inside D, where TMA would not stop.
enum class Ragged : std::uint8_t { no, rows, columns };

template <class Store, class Acc, int Halves>
struct WarpOutput {
  using All = Chunks<Acc, Halves>;
  using Chunk = typename All::Chunk;

  const EpilogueParams& epilogue;
  const arch::TensorMap& map;
  Store& staging;
  Place place;  // Of the first half.
  Ragged ragged;

  [[nodiscard]] ESTOC_DEVICE bool takes(StorePath path) const {
    return epilogue.path == path && (ragged != Ragged::rows || place.holds(Acc::rows - 1, 0)) &&
           (ragged != Ragged::columns || place.holds(0, Halves * Acc::columns - 1));
  }
  [[nodiscard]] ESTOC_DEVICE auto places() const {
    return [first = place](int index) { return first.moved_by(index * All::width); };
  }

  /// One half by `StorePath::tma_16bit`. It takes few enough registers to run while a wgmma is in flight.
  ESTOC_DEVICE void store_half(const Acc (&acc)[Halves], int half) const {
    if constexpr (stages_chunks) {
      ESTOC_UNROLL
      for (int index = 0; index < All::count; ++index) stage_16bit(index, acc[half].template chunk<All::width>(index));
    } else if constexpr (std::is_same_v<typename Acc::Value, float>) {
      const arch::BoxOrigin corner = place.moved_by(half * Acc::columns).corner;
      if (epilogue.d.matrix.type == DType::f16) {
        staging.template store<f16>(map, corner, acc[half]);
      } else {
        staging.template store<bf16>(map, corner, acc[half]);
      }
    }
  }

  /// The whole tile, by any other path.
  ESTOC_DEVICE void store(const Acc (&acc)[Halves]) const {
    if (place.corner.row >= place.row_end) return;
    const auto store_chunk = [&](int index, const Chunk& chunk) {
      if constexpr (stages_32bit<Store, Acc>) {
        if (takes(StorePath::tma_32bit) || takes(StorePath::tma_reduce_add)) return stage_32bit(index, chunk);
      }
      if constexpr (stages_chunks) {
        const bool whole = places()(index).holds(0, All::width - 1);
        if (epilogue.path == StorePath::tma_16bit && whole) return stage_16bit(index, chunk);
      }
      FragmentIo(epilogue.d).store(chunk, places()(index));
    };
    All::for_each(acc, store_chunk,
                  ragged == Ragged::columns ? estoc::min(place.column_end - place.corner.column, Acc::columns)
                                            : Halves * Acc::columns);
  }

 private:
  /// Each slice of the staging is a chunk, so a tile that ends early still sends its whole chunks by TMA.
  static constexpr bool stages_chunks = std::is_same_v<Store, StagedStore<All::width, 2, true>>;

  ESTOC_DEVICE void stage_16bit(int index, const Chunk& chunk) const {
    constexpr int parts = All::width / PackedChunk::columns;
    ESTOC_UNROLL
    for (int part = 0; part < parts; ++part) {
      const auto values = chunk.template chunk<PackedChunk::columns>(part);
      staging.store_chunk(map, places()(index).moved_by(part * PackedChunk::columns).corner, index * parts + part,
                          epilogue.d.matrix.type == DType::f16 ? pack_chunk<f16>(values) : pack_chunk<bf16>(values));
    }
  }

  ESTOC_DEVICE void stage_32bit(int index, const Chunk& chunk) const {
    constexpr int buffers = sizeof(Store) / sizeof(Slice32);
    Slice32& slice = reinterpret_cast<Slice32*>(&staging)[index % buffers];
    index == 0 ? arch::tma_store_wait_read<0>() : arch::tma_store_wait_read<buffers - 1>();
    __syncwarp();
    ESTOC_UNROLL
    for (int i = 0; i < Chunk::count; i += 2) {
      reinterpret_cast<float2&>(slice(Chunk::row(lane_index(), i), Chunk::column(lane_index(), i))) = {
          bit_cast<float>(chunk.values[i]), bit_cast<float>(chunk.values[i + 1])};
    }
    arch::fence_async_shared();
    __syncwarp();
    if (!arch::elect_one()) return;
    const arch::BoxOrigin corner = places()(index).corner;
    epilogue.path == StorePath::tma_reduce_add ? add_tile(map, corner, slice) : store_tile(map, corner, slice);
  }
};

}  // namespace estoc::detail

#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/numeric/floats.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/tma_copy.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc {

/// A 16x16 chunk of an accumulator, rounded to a 16-bit type.
struct PackedChunk {
  static constexpr int columns = 16;
  std::uint32_t pairs[4];
};

template <class T>
ESTOC_DEVICE PackedChunk pack_chunk(const Accumulator<PackedChunk::columns>& chunk) {
  static_assert(sizeof(T) == 2, "a staged store takes 16-bit elements");
  PackedChunk packed;
  ESTOC_UNROLL
  for (int i = 0; i < 4; ++i) packed.pairs[i] = pack_pair<T>(chunk.values[2 * i], chunk.values[2 * i + 1]);
  return packed;
}

/// Lives in shared memory, and stores one warp's accumulator to global memory. It goes by stmatrix into a ring of
/// `Buffers` slices, and each full slice leaves by TMA, which clips the edges. No warp waits for another, and none
/// waits at all until the ring is full. If `Transposed`, the accumulator's rows are the tensor map's columns. TMA clips
/// in units of 16 bytes, so the map's columns must be a multiple of 8, or have padding to spare.
template <int SliceColumns, int Buffers, bool Transposed = false>
class StagedStore {
  static constexpr int chunks_per_slice = SliceColumns / PackedChunk::columns;
  static_assert(SliceColumns % PackedChunk::columns == 0, "a staged slice is a multiple of 16 columns");

 public:
  using Slice = std::conditional_t<Transposed, SharedTile<std::uint16_t, SliceColumns, 16>,
                                   SharedTile<std::uint16_t, 16, SliceColumns>>;

  /// Stores a whole accumulator as `T`, with its first element at `corner`.
  template <class T, int Columns>
  ESTOC_DEVICE void store(const arch::TensorMap& map, arch::BoxOrigin corner, const Accumulator<Columns>& acc) {
    static_assert(Columns % (SliceColumns * Buffers) == 0,
                  "an accumulator must go round the ring a whole number of times");
    ESTOC_UNROLL
    for (int index = 0; index < Columns / PackedChunk::columns; ++index) {
      store_chunk(map, {corner.column + index * PackedChunk::columns, corner.row, corner.batch}, index,
                  pack_chunk<T>(acc.template chunk<PackedChunk::columns>(index)));
    }
  }

  /// Stores the chunk whose first element is at `corner`. `index` counts chunks from a start of the ring, and the
  /// chunks of one slice come one after another, from left to right.
  ESTOC_DEVICE void store_chunk(const arch::TensorMap& map, arch::BoxOrigin corner, int index, const PackedChunk& chunk,
                                arch::Eviction eviction = arch::Eviction::normal) {
    Slice& slice = slices_[index / chunks_per_slice % Buffers];
    const int column = index % chunks_per_slice * PackedChunk::columns;
    if (column == 0) wait_for_stores<Buffers - 1>();

    // Each lane points at one row of one of the chunk's four 8x8 quarters, which go down first and then across.
    constexpr Layout rows{{8, 2, 2}, {1, Transposed ? 0 : 8, Transposed ? 8 : 0}};
    constexpr Layout columns{{8, 2, 2}, {0, Transposed ? 8 : 0, Transposed ? 0 : 8}};
    arch::store_matrices<Transposed>(&slice(at<rows>(lane_index()) + (Transposed ? column : 0),
                                            at<columns>(lane_index()) + (Transposed ? 0 : column)),
                                     chunk.pairs);
    if (column + PackedChunk::columns < SliceColumns) return;

    arch::fence_async_shared();
    __syncwarp();
    const int left = corner.column - column;
    if (arch::elect_one()) {
      store_tile(map, {Transposed ? corner.row : left, Transposed ? left : corner.row, corner.batch}, slice, eviction);
    }
  }

  /// The warp calls this before it exits.
  ESTOC_DEVICE void finish() { wait_for_stores<0>(); }

 private:
  template <int Pending>
  ESTOC_DEVICE static void wait_for_stores() {
    // Only the lane that issued the stores has any to wait for.
    arch::tma_store_wait_read<Pending>();
    __syncwarp();
  }

  Slice slices_[Buffers];
};

}  // namespace estoc

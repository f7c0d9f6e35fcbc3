// One warp's way from its sums to D on Hopper: through shared memory and TMA where that can write D, and else directly.
#pragma once

#include <estoc/element_index.hpp>
#include <estoc/tile/epilogue.hpp>
#include <estoc/tile/staged_store.hpp>

namespace estoc::detail {

/// The functor of the library's own kernels.
struct Unchanged {};

/// A chunk of 32-bit elements on its way to TMA. They take the place of a `StagedStore`'s slice, as many as fit.
using WordSlice = SharedTile<float, 16, warp_threads>;

template <class Store, class Sum>
inline constexpr bool stages_words = Sum::columns % WordSlice::columns == 0 && sizeof(Store) % sizeof(WordSlice) == 0 &&
                                     alignof(Store) >= alignof(WordSlice);

template <class Store, class Sum, int Passes>
struct WarpOutput {
  using All = Chunks<Sum, Passes>;
  using Chunk = typename All::Chunk;

  const Epilogue& epilogue;
  const arch::TensorMap& map;
  Store& staging;
  Place place;  // Of the first pass.
  bool ragged;  // The rows end inside D, where TMA would not stop.

  [[nodiscard]] ESTOC_DEVICE bool takes(Route route) const {
    return epilogue.route == route && (!ragged || place.holds(15, 0));
  }
  [[nodiscard]] ESTOC_DEVICE auto places() const {
    return [first = place](int index) { return first.moved_by(index * All::width); };
  }

  /// Asks for this warp's part of C, so that it is in L2 when the sums are ready.
  ESTOC_DEVICE void prefetch_c() const {
    const Matrix& c = epilogue.c.matrix;
    if (lane_index() >= Sum::rows || !place.holds(lane_index(), 0)) return;
    const int bytes = size_of(c.type);
    const int length = estoc::min(place.column_end - place.corner.column, Passes * Sum::columns) * bytes / 16 * 16;
    const std::int64_t offset = c.offset(place.corner.batch, place.corner.row + lane_index(), place.corner.column);
    if (length > 0) arch::prefetch_to_l2(static_cast<const std::byte*>(c.data) + offset * bytes, length);
  }

  template <class Functor>
  ESTOC_DEVICE void apply(const Functor& functor, Sum (&sums)[Passes]) const {
    All::change_each(sums, [&](int index, Chunk& chunk) {
      const Place at = places()(index);
      ESTOC_UNROLL
      for (int i = 0; i < Chunk::count; ++i) {
        const int row = Chunk::row(lane_index(), i);
        const int column = Chunk::column(lane_index(), i);
        const ElementIndex element{at.corner.batch, at.corner.row + row, at.corner.column + column};
        if (at.holds(row, column)) chunk.values[i] = functor(chunk.values[i], element);
      }
    });
  }

  /// One pass by `Route::halves`, with few enough registers to run under a product.
  ESTOC_DEVICE void store_pass(const Sum (&sums)[Passes], int pass) const {
    if constexpr (std::is_same_v<typename Sum::Value, float>) {
      const arch::BoxOrigin corner = place.moved_by(pass * Sum::columns).corner;
      if (epilogue.d.matrix.type == DType::f16) {
        staging.template store<f16>(map, corner, sums[pass]);
      } else {
        staging.template store<bf16>(map, corner, sums[pass]);
      }
    }
  }

  /// All the passes, by any other route.
  ESTOC_DEVICE void store(const Sum (&sums)[Passes]) const {
    if (place.corner.row >= place.row_end) return;
    All::for_each(sums, [&](int index, const Chunk& chunk) {
      if constexpr (stages_words<Store, Sum>) {
        if (takes(Route::words) || takes(Route::added_words)) return stage_words(index, chunk);
      }
      epilogue.d.store(chunk, places()(index));
    });
  }

 private:
  ESTOC_DEVICE void stage_words(int index, const Chunk& chunk) const {
    constexpr int buffers = sizeof(Store) / sizeof(WordSlice);
    WordSlice& slice = reinterpret_cast<WordSlice*>(&staging)[index % buffers];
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
    epilogue.route == Route::added_words ? add_tile(map, corner, slice) : store_tile(map, corner, slice);
  }
};

}  // namespace estoc::detail

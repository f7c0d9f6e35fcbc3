// The loader that makes the Hopper GEMM a convolution. TMA's im2col mode gathers x's matrix, and supplies its padding.
#pragma once

#include <estoc/kernel/common/chunks.hpp>
#include <estoc/kernel/common/tile_scheduler.hpp>
#include <estoc/tile/tma_copy.hpp>

#include "ops/conv/cuda/hopper/params.hpp"

namespace estoc::detail {

/// For one work tile. Forward, a K tile is one chunk of one tap, for the tile's pixels. In a weight gradient it is a
/// run of pixels, and each slab of the tile's columns is one chunk of one tap.
template <class Shared>
class Im2colLoader {
  using Tiling = typename Shared::Tiling;
  using TileScheduler = typename Shared::TileScheduler;
  using Stage = typename Shared::Stage;
  static constexpr HopperGemmConfig config = Shared::config;
  static constexpr int tile_k = config.tile_k();
  static constexpr bool swapped = config.swapped;
  static constexpr bool for_weight_gradients = is_for_weight_gradients(config);
  static constexpr bool filters_contiguous = (swapped ? config.a_major : config.b_major) == arch::Major::mn;

 public:
  ESTOC_DEVICE Im2colLoader(const TileScheduler& scheduler, const WorkTile& tile)
      : conv_(scheduler.params(tile).conv), tile_(tile) {}

  ESTOC_DEVICE void prefetch() const {
    arch::prefetch_tensor_map(conv_.x);
    arch::prefetch_tensor_map(conv_.other);
  }

  ESTOC_DEVICE void load(Shared& shared, typename Shared::Ring::Producer& pipeline) const {
    const auto for_each_k_tile = [&](auto fill) {
      if (TileScheduler::is_first(tile_)) arch::wait_for_previous_kernel();
      ESTOC_NO_UNROLL
      for (int k_tile = tile_.share.k_tiles.begin; k_tile < tile_.share.k_tiles.end; ++k_tile) {
        const int stage = pipeline.acquire();
        fill(shared.tiles[stage], k_tile, pipeline.expect_bytes(stage, sizeof(Stage::a) + sizeof(Stage::b)));
      }
    };
    if constexpr (for_weight_gradients) {
      load_gradients(for_each_k_tile);
    } else if constexpr (swapped) {
      load_forward(for_each_k_tile, &Stage::b, Tiling::b_multicast(), &Stage::a, Tiling::a_multicast());
    } else {
      load_forward(for_each_k_tile, &Stage::a, Tiling::a_multicast(), &Stage::b, Tiling::b_multicast());
    }
  }

 private:
  template <class ForEach, class XTile, int XSlices, class WTile, int WSlices>
  ESTOC_DEVICE void load_forward(ForEach for_each_k_tile, XTile Stage::*x, Multicast<XSlices> x_multicast,
                                 WTile Stage::*w, Multicast<WSlices> w_multicast) const {
    const int own_row = x_multicast.slice * (XTile::rows / XSlices);
    const Digits pixel = conv_.pixels.digits_of((swapped ? tile_.corner.column : tile_.corner.row) + own_row);
    const int filter = swapped ? tile_.corner.row : tile_.corner.column;
    const int group = tile_.corner.batch;
    Digits chunk = conv_.chunks.digits_of(tile_.share.k_tiles.begin);
    for_each_k_tile([&](Stage& stage, int /*k_tile*/, arch::Barrier& landed) {
      load_pixels((stage.*x).elements + own_row * tile_k, pixel, chunk, group, landed, x_multicast);
      int tap = conv_.first_tap;
      ESTOC_UNROLL
      for (int axis = 0; axis < 3; ++axis) tap += chunk.values[axis] * conv_.tap_steps[axis];
      const int channel = chunk.values[3] * tile_k;
      const arch::Coord<4> corner{
          {filters_contiguous ? filter : channel, filters_contiguous ? channel : filter, tap, group}};
      load_tile(stage.*w, conv_.other, corner, landed, w_multicast);
      conv_.chunks.advance(chunk);
    });
  }

  template <class ForEach>
  ESTOC_DEVICE void load_gradients(ForEach for_each_k_tile) const {
    using XTile = decltype(Stage::b);
    static_assert(XTile::slab_columns == tile_k, "a slab must be a chunk");
    const int own_row = Tiling::b_multicast().slice * (tile_k / Tiling::cluster_m);
    const int group = conv_.batch_is_tap ? 0 : tile_.corner.batch;
    const int chunks_before = (tile_.corner.batch - group) * static_cast<int>(conv_.chunks.radices[2].divisor());
    const Digits first_chunk = conv_.chunks.digits_of(chunks_before + tile_.corner.column / tile_k);
    for_each_k_tile([&](Stage& stage, int k_tile, arch::Barrier& landed) {
      const arch::Coord<4> corner{{tile_.corner.row, k_tile * tile_k, 0, group}};
      load_tile(stage.a, conv_.other, corner, landed, Tiling::a_multicast());
      const Digits pixel = conv_.pixels.digits_of(k_tile * tile_k + own_row);
      Digits chunk = first_chunk;
      ESTOC_NO_UNROLL
      for (int column = 0; column < XTile::columns; column += tile_k) {
        // Columns past the last tap are never stored, but their offsets must still be ones that TMA takes.
        chunk.values[0] = estoc::min(chunk.values[0], conv_.windows[0].taps - 1);
        load_pixels(stage.b.elements + (column + own_row) * tile_k, pixel, chunk, group, landed, Tiling::b_multicast());
        conv_.chunks.advance(chunk);
      }
    });
  }

  /// One box: the chunk of each pixel from `pixel` on. A lower rank allows more padding and dilation.
  template <int Slices>
  ESTOC_DEVICE void load_pixels(void* box, const Digits& pixel, const Digits& chunk, int group, arch::Barrier& landed,
                                Multicast<Slices> multicast) const {
    with_constant<3, 3>(conv_.rank, [&]<class Rank>(Rank) {
      arch::Im2colCoord<Rank::value> at;
      at.start.index[0] = group * conv_.group_channels + chunk.values[3] * tile_k;
      at.start.index[Rank::value - 1] = pixel.values[0];
      ESTOC_UNROLL
      for (int inner = 0; inner < Rank::value - 2; ++inner) {
        const Window& window = conv_.windows[2 - inner];
        at.start.index[1 + inner] = window.position(pixel.values[3 - inner]);
        at.offsets[inner] = static_cast<std::uint16_t>(chunk.values[2 - inner] * window.dilation);
      }
      load_box(box, conv_.x, at, landed, multicast, arch::Eviction::normal);
    });
  }

  const Im2colParams& conv_;
  const WorkTile& tile_;
};

}  // namespace estoc::detail

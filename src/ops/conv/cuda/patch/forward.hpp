// The forward patch kernel. A CTA's weights stay in shared memory while it walks over the image.
#pragma once

#include "ops/conv/cuda/epilogue.hpp"
#include "ops/conv/cuda/patch/pipeline.hpp"

namespace estoc::detail {

/// After it come the weights, two buffers of x, and each item's place in such a buffer.
struct PatchForwardShared {
  ScatteredPatch<float, 16, patch_warp_columns> patches[patch_warps];
};

/// One thread's part in one slab. Each `Blocks` runs of 8 of its warp's columns are one group's, and read the same x.
template <int Blocks>
class PatchForward {
  using Acc = Accumulator<patch_warp_columns>;
  static constexpr int accs = patch_warp_pixels / Acc::rows, blocks = patch_warp_columns / 8;

 public:
  ESTOC_DEVICE PatchForward(const PatchForwardParams& params, PatchForwardShared& shared, int slab)
      : params_(params),
        shared_(shared),
        weights_(vectors_after(shared)),
        buffers_(weights_ + params.slab_columns * params.weight_pitch()),
        item_places_(reinterpret_cast<int*>(buffers_ + 2 * params.x.vectors)),
        slab_column_(slab * params.slab_columns),
        first_group_(divide(slab_column_, params.group_columns).whole),
        warp_column_(warp_index() * patch_warp_columns % params.slab_columns),
        warp_pixel_(warp_index() * patch_warp_columns / params.slab_columns * patch_warp_pixels) {}

  ESTOC_DEVICE void run(int sharer) const {
    load_weights();
    for_each_tile(
        params_, sharer,
        [&](const PixelBox::Pixel& corner, int buffer) {
          load_patch<Blocks == folding_blocks>(buffers_ + buffer * params_.x.vectors, params_.x, params_, corner,
                                               first_group_);
        },
        [&](const PixelBox::Pixel& corner, int buffer) {
          if (warp_pixel_ >= params_.tile.count) return;
          Acc acc[accs] = {};
          const ChannelVector* const x = buffers_ + buffer * params_.x.vectors;
          params_.in_f16 ? multiply<f16>(acc, x) : multiply<bf16>(acc, x);
          store(acc, corner);
        });
  }

 private:
  ESTOC_DEVICE void load_weights() const {
    const PatchOperand& x = params_.x;
    const int warp = warp_index();
    ESTOC_NO_UNROLL
    for (int item = lane_index(); item < params_.items; item += warp_threads) {
      if (warp == 0) item_places_[item] = x.place_of_item(item);
      const Quotient tap = divide(item, x.group_vectors);
      const std::uint16_t* const of_tap = params_.w + (tap.whole / x.columns.taps * params_.tap_row_stride +
                                                       tap.whole % x.columns.taps * params_.tap_column_stride);
      ESTOC_NO_UNROLL
      for (int column = warp; column < params_.slab_columns; column += patch_warps) {
        const auto [group, filter] = divide(slab_column_ + column, params_.group_columns);
        load_vector(weights_[column * params_.weight_pitch() + item],
                    of_tap + (group * params_.group_stride + filter * params_.filter_stride), tap.rest, x.channels,
                    group < params_.groups && filter < params_.filters);
      }
    }
  }

  template <class Half>
  ESTOC_DEVICE void multiply(Acc (&acc)[accs], const ChannelVector* x) const {
    const int lane = lane_index();
    const int group = divide(slab_column_ + warp_column_, params_.group_columns).whole;
    const auto group_vectors = static_cast<int>(params_.x.group_vectors.divisor());
    const ChannelVector* rows[accs];
    ESTOC_UNROLL
    for (int i = 0; i < accs; ++i) {
      const int pixel = estoc::min(warp_pixel_ + i * Acc::rows + lane % 16, params_.tile.count - 1);
      rows[i] = x + params_.x.place_of_output(params_.tile[pixel]) + (group - first_group_) * group_vectors;
    }
    const ChannelVector* const columns = weights_ + (warp_column_ + lane / 16 * 8 + lane % 8) * params_.weight_pitch();

    // An odd last item has no partner. Both operands get zeros for that, so that no infinity meets a zero.
    const auto add_pair = [&](int item, bool is_alone) {
      std::uint32_t b[blocks / 2][4];
      ESTOC_UNROLL
      for (int half = 0; half < blocks / 2; ++half) {
        arch::load_matrices(b[half],
                            columns + 16 * half * params_.weight_pitch() + item + (is_alone ? 0 : lane / 8 % 2));
        if (is_alone) b[half][1] = b[half][3] = 0;
      }
      const int place = item_places_[item + (is_alone ? 0 : lane / 16)];
      ESTOC_UNROLL
      for (int own = 0; own < blocks / Blocks; ++own) {
        if (group + own >= params_.groups) break;
        ESTOC_UNROLL
        for (int i = 0; i < accs; ++i) {
          std::uint32_t a[4];
          arch::load_matrices(a, rows[i] + place + own * group_vectors);
          if (is_alone) a[2] = a[3] = 0;
          ESTOC_UNROLL
          for (int block = own * Blocks; block < (own + 1) * Blocks; ++block)
            add_block<Half>(acc[i], block, a, b[block / 2]);
        }
      }
    };
    ESTOC_NO_UNROLL
    for (int item = 0; item + 1 < params_.items; item += 2) add_pair(item, false);
    if (params_.items % 2 != 0) add_pair(params_.items - 1, true);
  }

  ESTOC_DEVICE void store(const Acc (&acc)[accs], const PixelBox::Pixel& corner) const {
    auto& patch = shared_.patches[warp_index()];
    const auto column_of = [&](int column) {
      const auto [group, filter] = divide(slab_column_ + warp_column_ + column, params_.group_columns);
      return group < params_.groups && filter < params_.filters ? group * params_.filters + filter : -1;
    };
    const int target = column_of(VectorRows::own_column());
    const auto store_rows = [&](int index, const Acc& rows) {
      Digits pixel;
      const bool exists =
          find_pixel(params_, corner, warp_pixel_ + index * Acc::rows + lane_index() % Acc::rows, pixel);
      const OutputRow own = params_.output.row_at(pixel);
      if (VectorRows::serve(params_.output)) return VectorRows(params_.output, own, exists).store(rows, target);
      patch.fill(rows);
      patch.scatter(params_.output, own, exists, column_of,
                    params_.groups == 1 ? estoc::min(params_.filters, Acc::columns) : Acc::columns);
    };
    Chunks<Acc, accs>::for_each(acc, store_rows);
  }

  const PatchForwardParams& params_;
  PatchForwardShared& shared_;
  ChannelVector* weights_;
  ChannelVector* buffers_;
  int* item_places_;
  int slab_column_;
  int first_group_;
  int warp_column_;  // In the slab.
  int warp_pixel_;   // In a tile.
};

template <int Blocks>
__global__ void __launch_bounds__(patch_threads, 2) patch_forward(const __grid_constant__ PatchForwardParams params) {
  auto& shared = arch::shared_memory<PatchForwardShared>();
  for_each_slab(params, [&](int slab, int sharer) { PatchForward<Blocks>(params, shared, slab).run(sharer); });
}

}  // namespace estoc::detail

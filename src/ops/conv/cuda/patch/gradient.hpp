// The patch kernel for weight gradients. A CTA's gradients stay in registers while it walks over the image. mma.sync's
// rows are the channels of two items, its columns are filters, and it sums over 16 pixels.
#pragma once

#include <estoc/tile/accumulator.hpp>

#include "ops/conv/cuda/patch/pipeline.hpp"

namespace estoc::detail {

/// After it come two buffers, each of x and then of dy.
struct PatchGradientShared {
  /// What a pixel that y lacks reads of x. Its dy is zero, but x might hold an infinity there.
  ChannelVector zeros;
  int pixel_places[2][most_gradient_pixels];  // In x's buffer, or negative for such a pixel.
};

/// One thread's part in one slab. Its warp has `Blocks` runs of 8 filters.
template <int Blocks>
class PatchGradient {
  using Acc = Accumulator<8 * Blocks>;

 public:
  ESTOC_DEVICE PatchGradient(const PatchGradientParams& params, PatchGradientShared& shared, int slab)
      : params_(params),
        shared_(shared),
        first_group_(slab * params.slab_groups),
        group_(warp_index() / (params.item_parts * params.filter_parts)),
        first_item_(warp_index() % params.item_parts * 2 * params.warp_pairs),
        first_block_(warp_index() / params.item_parts % params.filter_parts * Blocks) {
    const bool has_group = group_ < params.slab_groups && first_group_ + group_ < params.groups;
    pairs_ = has_group ? estoc::min(ceil_div(estoc::max(params.items - first_item_, 0), 2), params.warp_pairs) : 0;
    ESTOC_UNROLL
    for (int pair = 0; pair < most_warp_pairs; ++pair) {
      const int item = estoc::min(first_item_ + 2 * pair + lane_index() / 8 % 2, params.items - 1);
      item_places_[pair] = params.x.place_of_item(item) + group_ * static_cast<int>(params.x.group_vectors.divisor());
    }
  }

  ESTOC_DEVICE void run(int sharer) {
    for_each_tile(
        params_, sharer, [&](const PixelBox::Pixel& corner, int buffer) { load(corner, buffer); },
        [&](const PixelBox::Pixel& /*corner*/, int buffer) {
          if (pairs_ > 0) params_.in_f16 ? multiply<f16>(buffer) : multiply<bf16>(buffer);
        });
    store(sharer);
  }

 private:
  [[nodiscard]] ESTOC_DEVICE ChannelVector* x_buffer(int buffer) const {
    return vectors_after(shared_) + buffer * (params_.x.vectors + params_.dy.vectors);
  }

  ESTOC_DEVICE void load(const PixelBox::Pixel& corner, int buffer) const {
    load_patch<Blocks == folding_blocks>(x_buffer(buffer), params_.x, params_, corner, first_group_);
    load_patch<false>(x_buffer(buffer) + params_.x.vectors, params_.dy, params_, corner, first_group_);
    ESTOC_NO_UNROLL
    for (auto index = static_cast<int>(threadIdx.x); index < round_up(params_.tile.count, 16); index += patch_threads) {
      Digits pixel;
      shared_.pixel_places[buffer][index] =
          find_pixel(params_, corner, index, pixel) ? params_.x.place_of_output(params_.tile[index]) : -1;
    }
  }

  template <class Half>
  ESTOC_DEVICE void multiply(int buffer) {
    const int lane = lane_index();
    const PatchOperand& dy = params_.dy;
    const auto group_blocks = static_cast<int>(dy.group_vectors.divisor());
    const ChannelVector* const x = x_buffer(buffer);
    const ChannelVector* const group_dy = x + params_.x.vectors + group_ * group_blocks;
    ESTOC_NO_UNROLL
    for (int first = 0; first < params_.tile.count; first += 16) {
      std::uint32_t b[ceil_div(Blocks, 2)][4];
      ESTOC_UNROLL
      for (int half = 0; half < ceil_div(Blocks, 2); ++half) {
        const int pixel = first + lane % 16, block = estoc::min(first_block_ + 2 * half + lane / 16, group_blocks - 1);
        arch::load_matrices<true>(b[half],
                                  pixel < params_.tile.count ? group_dy + pixel * dy.pitch + block : &shared_.zeros);
      }
      const int place = shared_.pixel_places[buffer][first + lane / 16 * 8 + lane % 8];
      const ChannelVector* const pixel = place < 0 ? &shared_.zeros : x + place;
      const int moves = place < 0 ? 0 : 1;
      // All the loads come first, since an SM has too few warps to hide each one's latency.
      std::uint32_t a[most_warp_pairs][4];
      ESTOC_UNROLL
      for (int pair = 0; pair < most_warp_pairs; ++pair) {
        if (pair < pairs_) arch::load_matrices<true>(a[pair], pixel + moves * item_places_[pair]);
      }
      ESTOC_UNROLL
      for (int index = 0; index < most_warp_pairs * Blocks; ++index) {
        const int pair = index / Blocks, block = index % Blocks;
        if (pair < pairs_) add_block<Half>(acc_[pair], block, a[pair], b[block / 2]);
      }
    }
  }

  ESTOC_DEVICE void store(int sharer) const {
    const ConvOutput& partials = params_.output;
    float* const sums = static_cast<float*>(partials.d.data) + sharer * partials.slice_stride +
                        (first_group_ + group_) * params_.filters;
    ESTOC_UNROLL
    for (int own = 0; own < 2 * most_warp_pairs; ++own) {
      const Quotient tap = divide(first_item_ + own, params_.x.group_vectors);
      const int channel = tap.rest * vector_channels + Acc::row(lane_index(), 0);
      if (own >= 2 * pairs_ || first_item_ + own >= params_.items || channel >= params_.x.channels) continue;
      float* const row = sums + (tap.whole * params_.x.channels + channel) * partials.d.rows.values[0];
      ESTOC_UNROLL
      for (int nth = 0; nth < Acc::count / 2; ++nth) {
        const int filter = 8 * first_block_ + Acc::column(lane_index(), Acc::value_at(0, nth));
        if (filter < params_.filters) row[filter] = acc_[own / 2].values[Acc::value_at(own % 2, nth)];
      }
    }
  }

  const PatchGradientParams& params_;
  PatchGradientShared& shared_;
  int first_group_;
  int group_;  // In the slab.
  int first_item_;
  int first_block_;
  int pairs_;
  int item_places_[most_warp_pairs];
  Acc acc_[most_warp_pairs] = {};
};

template <int Blocks>
__global__ void __launch_bounds__(patch_threads, Blocks == 1 ? 2 : 1)
    patch_gradient(const __grid_constant__ PatchGradientParams params) {
  auto& shared = arch::shared_memory<PatchGradientShared>();
  if (threadIdx.x == 0) shared.zeros = {};
  for_each_slab(params, [&](int slab, int sharer) { PatchGradient<Blocks>(params, shared, slab).run(sharer); });
}

}  // namespace estoc::detail

// What the host and the patch kernels agree on.
//
// With few channels or few filters in a group, an implicit GEMM spends its time loading each pixel again for each tap.
// These kernels load a patch of the image once, with its halo, and every tap reads it in shared memory. ldmatrix takes
// an address for each row, so moving to another tap is adding an offset. The unit is a vector: 8 channels, or 16 bytes.
#pragma once

#include "ops/conv/cuda/output.hpp"

namespace estoc::detail {

inline constexpr int patch_warps = 8;
inline constexpr int patch_threads = 32 * patch_warps;
inline constexpr int vector_channels = 8;

/// A forward warp's accumulators.
inline constexpr int patch_warp_pixels = 64, patch_warp_columns = 32;
/// The most pairs of items whose gradients a warp accumulates. An item is one vector of one tap, and mma.sync takes
/// two.
inline constexpr int most_warp_pairs = 9;

/// A box of pixels of some images, as (image, row, column).
struct PixelBox {
  FastDivisor<std::uint32_t> rows;
  FastDivisor<std::uint32_t> columns;
  int count = 0;

  struct Pixel {
    int image, row, column;
  };

  [[nodiscard]] ESTOC_DEVICE Pixel operator[](int index) const {
    const Quotient in_row = divide(index, columns);
    const Quotient in_image = divide(in_row.whole, rows);
    return {in_image.whole, in_image.rest, in_row.rest};
  }
};

/// With a few channels, most of a vector would be padding. So the inputs that one output reads in a row are folded into
/// the channels of one pixel as they are loaded, and the filter becomes one tap wide.
struct Fold {
  Window columns;
  FastDivisor<std::uint32_t> channels;
  int channel_stride = 0;  // 0 if there is no fold.
};

/// Only the kernels whose warps have so many runs of 8 filters fold. The others have no registers to spare for it.
inline constexpr int folding_blocks = 4;

/// An activation, and how a patch of it lies in shared memory: pixel after pixel, each with its vectors of the CTA's
/// groups.
struct PatchOperand {
  const std::uint16_t* data = nullptr;
  std::int64_t image_stride = 0, row_stride = 0, column_stride = 0, group_stride = 0;
  Window rows;
  Window columns;
  int channels = 0;
  int patch_rows = 0;
  int rows_together = 0;  // That the threads load at once.
  FastDivisor<std::uint32_t> group_vectors;
  FastDivisor<std::uint32_t> pixel_vectors;
  FastDivisor<std::uint32_t> row_vectors;
  int pitch = 0;  // Odd, so that eight neighbouring pixels lie in different banks.
  /// A row is sorted by the columns' phases, so that neighbouring outputs read neighbouring pixels at any stride.
  FastDivisor<std::uint32_t> phases;
  int phase_columns = 0;
  int row_pitch = 0;
  int vectors = 0;  // In one buffer.
  Fold fold;

  /// In vectors, from the start of a buffer.
  [[nodiscard]] ESTOC_DEVICE int place_of(int image, int row, int column) const {
    const Quotient sorted = divide(column, phases);
    return (image * patch_rows + row) * row_pitch + (sorted.rest * phase_columns + sorted.whole) * pitch;
  }
  /// Of the first tap of a tile's pixel. Any other tap lies as far from it as that tap of the first pixel does from 0.
  [[nodiscard]] ESTOC_DEVICE int place_of_output(const PixelBox::Pixel& pixel) const {
    return place_of(pixel.image, pixel.row * rows.stride, pixel.column * columns.stride);
  }
  [[nodiscard]] ESTOC_DEVICE int place_of_item(int item) const {
    const Quotient tap = divide(item, group_vectors);
    return place_of(0, tap.whole / columns.taps * rows.dilation, tap.whole % columns.taps * columns.dilation) +
           tap.rest;
  }
};

/// A CTA keeps to one slab of the filters, and takes every `sharers`th tile of pixels.
struct PatchParams {
  PatchOperand x;
  PixelBox tile;   // Of y's pixels.
  PixelBox tiles;  // All of them.
  int tile_images = 0;
  int images = 0;
  int groups = 0;
  int filters = 0;
  int items = 0;
  int slabs = 0;
  int sharers = 0;
  bool in_f16 = false;
  ConvOutput output;  // For a weight gradient, the partial sums: a slice for each sharer.
};

/// The columns are each group's filters, padded to `group_columns`.
struct PatchForwardParams : PatchParams {
  const std::uint16_t* w = nullptr;
  std::int64_t filter_stride = 0, tap_row_stride = 0, tap_column_stride = 0, group_stride = 0;
  FastDivisor<std::uint32_t> group_columns;
  int slab_columns = 0;  // Of one warp or two.

  /// Each column's items follow one another in shared memory.
  [[nodiscard]] ESTOC_HOST_DEVICE int weight_pitch() const { return items | 1; }
};

/// A slab is whole groups. Each warp has some of one group's items, by some of its filters.
struct PatchGradientParams : PatchParams {
  PatchOperand dy;
  int slab_groups = 0;
  int item_parts = 0;
  int filter_parts = 0;
  int warp_pairs = 0;
};

/// The bytes of shared memory before the buffers.
int patch_forward_fixed_bytes();
int patch_gradient_fixed_bytes();
inline constexpr int most_gradient_pixels = 512;

/// `blocks` is 1, 2 or 4: the runs of 8 filters of one group that a warp has.
void (*patch_forward_kernel(int blocks))(PatchForwardParams);
void (*patch_gradient_kernel(int blocks))(PatchGradientParams);

}  // namespace estoc::detail

// What both patch kernels do with their tiles: load the next one's patch while this one's is multiplied.
#pragma once

#include <estoc/arch/arch.hpp>
#include <estoc/tile/warp.hpp>

#include "ops/conv/cuda/patch/params.hpp"

namespace estoc::detail {

struct alignas(16) ChannelVector {
  std::uint16_t channels[vector_channels];
};

/// The buffers, whose sizes the host chooses, follow a kernel's fixed shared memory.
template <class Fixed>
ESTOC_DEVICE ChannelVector* vectors_after(Fixed& fixed) {
  static_assert(sizeof(Fixed) % sizeof(ChannelVector) == 0);
  return reinterpret_cast<ChannelVector*>(&fixed + 1);
}

/// Vector `index` of a group's `channels`, which zeros pad. If it does not exist it is all zeros.
ESTOC_DEVICE void load_vector(ChannelVector& to, const std::uint16_t* group, int index, int channels, bool exists) {
  const int valid = exists ? estoc::min(channels - index * vector_channels, vector_channels) : 0;
  arch::copy_async<sizeof(ChannelVector)>(&to, group + index * vector_channels, 2 * valid);
}

/// The first of y's pixels in a tile.
ESTOC_DEVICE PixelBox::Pixel corner_of(const PatchParams& params, int tile) {
  const PixelBox::Pixel index = params.tiles[tile];
  return {index.image * params.tile_images, index.row * static_cast<int>(params.tile.rows.divisor()),
          index.column * static_cast<int>(params.tile.columns.divisor())};
}

/// Whether y has this pixel of the tile at `corner`, and which that is.
ESTOC_DEVICE bool find_pixel(const PatchParams& params, const PixelBox::Pixel& corner, int index, Digits& digits) {
  const PixelBox::Pixel pixel = params.tile[index];
  digits = {{corner.image + pixel.image, 0, corner.row + pixel.row, corner.column + pixel.column}};
  return index < params.tile.count && digits.values[0] < params.images && digits.values[2] < params.x.rows.outputs &&
         digits.values[3] < params.x.columns.outputs;
}

/// One vector of a folded pixel, in any row.
class FoldedVector {
 public:
  ESTOC_DEVICE FoldedVector(const PatchOperand& operand, int column, int vector) {
    const Fold& fold = operand.fold;
    ESTOC_UNROLL
    for (int i = 0; i < vector_channels; ++i) {
      const auto [tap, channel] = divide(vector * vector_channels + i, fold.channels);
      const int input = fold.columns.position(column, tap);
      const bool exists = tap < fold.columns.taps && fold.columns.holds(input);
      offsets_[i] = exists ? input * static_cast<int>(operand.column_stride) + channel * fold.channel_stride : -1;
    }
  }

  ESTOC_DEVICE ChannelVector load(const std::uint16_t* row, bool exists) const {
    ChannelVector vector;
    ESTOC_UNROLL
    for (int i = 0; i < vector_channels; ++i) vector.channels[i] = exists && offsets_[i] >= 0 ? row[offsets_[i]] : 0;
    return vector;
  }

 private:
  int offsets_[vector_channels];
};

/// The whole CTA calls it. A thread keeps to one vector of a row, so going down the patch takes it no divisions.
template <bool MayFold>
ESTOC_DEVICE void load_patch(ChannelVector* buffer, const PatchOperand& operand, const PatchParams& params,
                             const PixelBox::Pixel& corner, int first_group) {
  const int top = operand.rows.position(corner.row), left = operand.columns.position(corner.column);
  const int owners = operand.rows_together * static_cast<int>(operand.row_vectors.divisor());
  ESTOC_NO_UNROLL
  for (auto owner = static_cast<int>(threadIdx.x); owner < owners; owner += patch_threads) {
    const auto [first_row, in_row] = divide(owner, operand.row_vectors);
    const auto [column, in_pixel] = divide(in_row, operand.pixel_vectors);
    const auto [group, vector] = divide(in_pixel, operand.group_vectors);
    const bool exists = first_group + group < params.groups && operand.columns.holds(left + column);
    // Calls `visit(the first row's vector here, that row in the tensor, whether the image exists)`.
    const auto for_each_image = [&, column = column, in_pixel = in_pixel](std::int64_t offset, auto visit) {
      ESTOC_NO_UNROLL
      for (int image = 0; image < params.tile_images; ++image) {
        visit(buffer + operand.place_of(image, 0, column) + in_pixel,
              operand.data + (offset + (corner.image + image) * operand.image_stride + top * operand.row_stride),
              exists && corner.image + image < params.images);
      }
    };
    const int own_row = first_row, own_vector = vector, step = operand.rows_together;
    if (!MayFold || operand.fold.channel_stride == 0) {
      const std::int64_t offset =
          (left + column) * operand.column_stride + (first_group + group) * operand.group_stride;
      for_each_image(offset, [&](ChannelVector* to, const std::uint16_t* from, bool has_image) {
        ESTOC_NO_UNROLL
        for (int row = own_row; row < operand.patch_rows; row += step) {
          load_vector(to[row * operand.row_pitch], from + row * operand.row_stride, own_vector, operand.channels,
                      has_image && operand.rows.holds(top + row));
        }
      });
      continue;
    }
    const FoldedVector folded(operand, left + column, vector);
    for_each_image(0, [&](ChannelVector* to, const std::uint16_t* from, bool has_image) {
      constexpr int batch = 4;  // Of rows whose loads are in flight together.
      ESTOC_NO_UNROLL
      for (int first = own_row; first < operand.patch_rows; first += batch * step) {
        ChannelVector loaded[batch];
        ESTOC_UNROLL
        for (int i = 0; i < batch; ++i) {
          const int row = first + i * step;
          loaded[i] = folded.load(from + row * operand.row_stride,
                                  has_image && row < operand.patch_rows && operand.rows.holds(top + row));
        }
        ESTOC_UNROLL
        for (int i = 0; i < batch; ++i) {
          if (first + i * step < operand.patch_rows) to[(first + i * step) * operand.row_pitch] = loaded[i];
        }
      }
    });
  }
}

/// Calls `visit(slab, sharer)` for this CTA's work. Neighbouring CTAs read neighbouring channels of the same pixels.
template <class Visit>
ESTOC_DEVICE void for_each_slab(const PatchParams& params, Visit visit) {
  arch::wait_for_previous_kernel();
  for (auto work = static_cast<int>(blockIdx.x); work < params.slabs * params.sharers;
       work += static_cast<int>(gridDim.x)) {
    visit(work % params.slabs, work / params.slabs);
    __syncthreads();
  }
}

/// Calls `load(corner, buffer)` and then `multiply(corner, buffer)` for each of a sharer's tiles.
template <class Load, class Multiply>
ESTOC_DEVICE void for_each_tile(const PatchParams& params, int sharer, Load load, Multiply multiply) {
  int buffer = 1;
  ESTOC_NO_UNROLL
  for (int tile = sharer - params.sharers; tile < params.tiles.count; tile += params.sharers, buffer ^= 1) {
    if (tile >= 0) {
      arch::copy_async_wait<0>();
      __syncthreads();  // Past this, every warp has also finished with the other buffer.
    }
    if (tile + params.sharers < params.tiles.count) load(corner_of(params, tile + params.sharers), buffer ^ 1);
    arch::copy_async_commit();
    if (tile >= 0) multiply(corner_of(params, tile), buffer);
  }
}

/// `acc`'s columns from `8 * block` on gain `a @ b`.
template <class Half, class Acc>
ESTOC_DEVICE void add_block(Acc& acc, int block, const std::uint32_t (&a)[4], const std::uint32_t (&b)[4]) {
  auto part = acc.template chunk<8>(block);
  arch::mma<Half, Half>(part.values, a, {b[block % 2 * 2], b[block % 2 * 2 + 1]});
  acc.set_chunk(block, part);
}

}  // namespace estoc::detail

// How a decoding warp multiplies its queries by a cache in their own type, or in e4m3. The queries lie in shared
// memory, where each thread has `put` a vector of 8 of them.
#pragma once

#include "ops/attention/cuda/kernels.hpp"
#include "ops/attention/cuda/sm80/loader.hpp"
#include "ops/attention/cuda/sm80/products.hpp"

namespace estoc::detail {

template <class T, int Keys, int HeadSize>
struct WideCache {
  static constexpr int head_size = HeadSize;
  static constexpr bool interleaves_columns = false;
  using Tile = SharedTile<T, Keys, HeadSize>;

  struct Queries {
    SharedTile<T, decode_rows, HeadSize> tile;

    ESTOC_DEVICE void put(int row, int column, uint4 eight, DType /*type*/) {
      reinterpret_cast<uint4&>(tile(row, column)) = eight;
    }
  };

  /// Two halves of the depth make chains that are half as long.
  ESTOC_DEVICE static Accumulator<Keys> dot_products(const Queries& queries, const Tile& keys) {
    Accumulator<Keys> halves[2] = {};
    ESTOC_UNROLL
    for (int k = 0; k < HeadSize; k += mma_depth) {
      add_product(halves[Keys == 16 ? k / mma_depth % 2 : 0], load_fragment_a(queries.tile, 0, k),
                  load_fragment_b<Keys>(keys, 0, k));
    }
    ESTOC_UNROLL
    for (int i = 0; Keys == 16 && i < Keys / 2; ++i) halves[0].values[i] += halves[1].values[i];
    return halves[0];
  }

  ESTOC_DEVICE static void add_weighted_rows(Accumulator<HeadSize>& o, const Accumulator<Keys>& weights,
                                             const Tile& values, const SeenTokens& seen) {
    detail::add_weighted_rows(o, weights, values, 0, 0, seen);
  }
};

/// ldmatrix moves the codes as if each pair were one element, and they become f16 in registers, which takes one
/// instruction a pair. So a lane has four neighbouring columns of every 16, of the queries and of the output too. Each
/// row of queries is scaled by a power of two into the range of f16, which loses only what is 2^-31 of its largest.
template <int Keys, int HeadSize>
struct Fp8Cache {
  static constexpr int head_size = HeadSize;
  static constexpr bool interleaves_columns = true;
  using Tile = SharedTile<f16, Keys, HeadSize / 2>;

  struct Queries {
    SharedTile<f16, decode_rows, HeadSize> tile;
    float scales[decode_rows];

    /// A whole warp calls it, with neighbouring lanes on each row.
    ESTOC_DEVICE void put(int row, int column, uint4 eight, DType type) {
      std::uint32_t pairs[] = {eight.x, eight.y, eight.z, eight.w};
      constexpr std::uint32_t top = 14;  // The exponent that the largest gets.
      std::uint32_t biased = 127 + top;
      if (type == DType::bf16) {
        std::uint32_t largest = 0;
        ESTOC_UNROLL
        for (const std::uint32_t pair : pairs) largest = max(largest, max(pair << 1, pair << 17));
        ESTOC_UNROLL
        for (int lanes = 1; lanes < HeadSize / 8; lanes *= 2)
          largest = max(largest, __shfl_xor_sync(~0U, largest, lanes));
        biased = min(max(largest >> 24, top + 1), 254U);
        const float factor = __uint_as_float((254 + top - biased) << 23);
        ESTOC_UNROLL
        for (std::uint32_t& pair : pairs) {
          pair = pack_pair<f16>(__uint_as_float(pair << 16) * factor, __uint_as_float(pair & 0xffff0000) * factor);
        }
      }
      if (column == 0) scales[row] = __uint_as_float((biased - top) << 23);
      ESTOC_UNROLL
      for (int half = 0; half < 2; ++half) {
        reinterpret_cast<uint2&>(tile(row, column / 16 * 16 + column % 16 / 2 + 8 * half)) = {pairs[half],
                                                                                              pairs[half + 2]};
      }
    }
  };

  ESTOC_DEVICE static Accumulator<Keys> dot_products(const Queries& queries, const Tile& keys) {
    Accumulator<Keys> dots;
    dots.clear();
    ESTOC_UNROLL
    for (int k = 0; k < Tile::columns; k += mma_depth) {
      const auto codes = load_fragment_b<Keys>(keys, 0, k);
      ESTOC_UNROLL
      for (int half = 0; half < 2; ++half) {
        FragmentB<f16, Keys> b;
        ESTOC_UNROLL
        for (int i = 0; i < Keys / 4; ++i) {
          b.pairs[i / 4][i % 4] = widen_pair<f16, e4m3>(codes.pairs[i / 4][i % 4 / 2 * 2 + half] >> (i % 2 * 16));
        }
        add_product(dots, load_fragment_a(queries.tile, 0, 2 * k + mma_depth * half), b);
      }
    }
    scale_rows(dots, {{queries.scales[lane_index() / 4], queries.scales[lane_index() / 4 + 8]}});
    return dots;
  }

  ESTOC_DEVICE static void add_weighted_rows(Accumulator<HeadSize>& o, const Accumulator<Keys>& weights,
                                             const Tile& values, const SeenTokens& seen) {
    seen.for_each_chunk<f16>(weights, [&](int key, const FragmentA<f16>& a, auto leave_out) {
      ESTOC_UNROLL
      for (int column = 0; column < Tile::columns; column += 16) {
        const auto codes = load_fragment_b<16, arch::Major::mn>(values, column, key);
        ESTOC_UNROLL
        for (int half = 0; half < 2; ++half) {
          // A register has two keys' codes of two columns. The even columns go to one mma, and the odd to the next.
          FragmentB<f16, 16> b;
          ESTOC_UNROLL
          for (int i = 0; i < 4; ++i) {
            const std::uint32_t by_columns = __byte_perm(codes.pairs[0][2 * half + i % 2], 0, 0x3120);
            b.pairs[0][i] = widen_pair<f16, e4m3>(by_columns >> (i / 2 * 16));
          }
          add_to_chunk(o, column / 8 + half, a, leave_out(b));
        }
      }
    });
  }
};

}  // namespace estoc::detail

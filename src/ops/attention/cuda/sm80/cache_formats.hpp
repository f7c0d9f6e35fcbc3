// How a decoding warp multiplies its queries by a cache in their own type, or in e4m3. A format is made from the
// addresses of the lane's two rows of queries, which are null for zeros. That starts their loads, and `prepare` is the
// first to need them.
#pragma once

#include "ops/attention/cuda/sm80/loader.hpp"
#include "ops/attention/cuda/sm80/products.hpp"

namespace estoc::detail {

template <class T, int Keys, int HeadSize>
class WideCache {
 public:
  static constexpr int head_size = HeadSize;
  static constexpr bool interleaves_columns = false;
  using Tile = SharedTile<T, Keys, HeadSize>;

  ESTOC_DEVICE WideCache(const HeadRows& q, const RowValues<std::byte*>& rows) {
    const int own = lane_index() % 4;
    ESTOC_UNROLL
    for (int i = 0; i < HeadSize / 4; ++i) {
      const auto* const row = reinterpret_cast<const std::uint32_t*>(rows[i % 2]);
      queries_[i / 4].pairs[i % 4] = row != nullptr && i / 2 * 8 < q.columns ? row[own + i / 2 * 4] : 0;
    }
  }

  ESTOC_DEVICE void prepare() {}
  [[nodiscard]] ESTOC_DEVICE static RowValues<> row_scales() { return {{1, 1}}; }

  [[nodiscard]] ESTOC_DEVICE Accumulator<Keys> dot_products(const Tile& keys) const {
    return detail::dot_products<Keys>([&](int k) { return queries_[k / mma_depth]; }, keys, 0);
  }

  ESTOC_DEVICE static void add_weighted_rows(Accumulator<HeadSize>& o, const Accumulator<Keys>& weights,
                                             const Tile& values, const SeenTokens& seen) {
    detail::add_weighted_rows(o, weights, values, 0, 0, seen);
  }

 private:
  FragmentA<T> queries_[HeadSize / mma_depth];
};

/// ldmatrix moves the codes as if each pair were one element, and they become f16 in registers, which takes one
/// instruction a pair. So a lane has four neighbouring columns of every 16, of the queries and of the output too. Each
/// row of queries is scaled by a power of two into the range of f16, which loses only what is 2^-31 of its largest.
template <int Keys, int HeadSize>
class Fp8Cache {
 public:
  static constexpr int head_size = HeadSize;
  static constexpr bool interleaves_columns = true;
  using Tile = SharedTile<f16, Keys, HeadSize / 2>;

  ESTOC_DEVICE Fp8Cache(const HeadRows& q, const RowValues<std::byte*>& rows) : in_f16_(q.type == DType::f16) {
    ESTOC_UNROLL
    for (int i = 0; i < HeadSize / 8; ++i) {
      const auto* const row = reinterpret_cast<const uint2*>(rows[i % 2]);
      const uint2 four = row != nullptr && i / 2 * 16 < q.columns ? row[lane_index() % 4 + i / 2 * 4] : uint2{};
      queries_[i / 2].pairs[i % 2] = four.x;
      queries_[i / 2].pairs[i % 2 + 2] = four.y;
    }
  }

  ESTOC_DEVICE void prepare() {
    if (in_f16_) return;
    RowValues<std::uint32_t> largest{};
    ESTOC_UNROLL
    for (int i = 0; i < HeadSize / 4; ++i) {
      const std::uint32_t pair = queries_[i / 4].pairs[i % 4];
      largest[i % 2] = max(largest[i % 2], max(pair << 1, pair << 17));
    }
    largest = reduce_rows(largest, [](std::uint32_t a, std::uint32_t b) { return max(a, b); });
    RowValues<> factors;
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      constexpr std::uint32_t top = 14;  // The exponent that the largest gets.
      const std::uint32_t biased = min(max(largest[i] >> 24, top + 1), 254U);
      factors[i] = __uint_as_float((254 + top - biased) << 23);
      row_scales_[i] = __uint_as_float((biased - top) << 23);
    }
    ESTOC_UNROLL
    for (int i = 0; i < HeadSize / 4; ++i) {
      std::uint32_t& pair = queries_[i / 4].pairs[i % 4];
      pair = pack_pair<f16>(__uint_as_float(pair << 16) * factors[i % 2],
                            __uint_as_float(pair & 0xffff0000) * factors[i % 2]);
    }
  }

  [[nodiscard]] ESTOC_DEVICE RowValues<> row_scales() const { return row_scales_; }

  [[nodiscard]] ESTOC_DEVICE Accumulator<Keys> dot_products(const Tile& keys) const {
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
        add_product(dots, queries_[k / 8 + half], b);
      }
    }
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

 private:
  bool in_f16_;
  FragmentA<f16> queries_[HeadSize / mma_depth];
  RowValues<> row_scales_{{1, 1}};
};

}  // namespace estoc::detail

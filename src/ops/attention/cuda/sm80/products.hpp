// Attention's two kinds of product on mma.sync, for a warp's 16 rows.
#pragma once

#include <estoc/tile/staged_store.hpp>
#include <estoc/tile/warp_mma.hpp>

#include "ops/attention/cuda/scores.hpp"

namespace estoc::detail {

/// The dot products of the warp's rows with `Tokens` rows of a tile, from `first` on. `own(k)` gives the former's
/// fragment at each depth.
template <int Tokens, class Tile, class Own>
ESTOC_DEVICE Accumulator<Tokens> dot_products(Own own, const Tile& tile, int first) {
  Accumulator<Tokens> dots;
  dots.clear();
  ESTOC_UNROLL
  for (int k = 0; k < Tile::columns; k += mma_depth) add_product(dots, own(k), load_fragment_b<Tokens>(tile, first, k));
  return dots;
}

/// Which of a step's tokens any of the warp's rows sees. A lane's fragments of B hold the same tokens as its scores do.
class SeenTokens {
 public:
  /// All of them.
  SeenTokens() = default;

  template <int Tokens>
  ESTOC_DEVICE explicit SeenTokens(const Accumulator<Tokens>& scores) : bits_(0) {
    static_assert(Tokens <= 128, "a lane has one bit for each of its tokens");
    ESTOC_UNROLL
    for (int i = 0; i < Tokens / 2; ++i) bits_ |= scores.values[i] == hidden_score ? 0 : 1U << (i / 4 * 2 + i % 2);
    ESTOC_UNROLL
    for (int distance = 4; distance < warp_threads; distance *= 2) bits_ |= __shfl_xor_sync(~0U, bits_, distance);
  }

  [[nodiscard]] ESTOC_DEVICE bool all() const { return __all_sync(~0U, bits_ == ~0U) != 0; }

  /// The mask for the lane's pair among these eight tokens.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t pair_mask(int eight) const {
    return ((bits_ >> 2 * eight & 1) != 0 ? 0xffffU : 0) | ((bits_ >> 2 * eight & 2) != 0 ? 0xffff0000U : 0);
  }

 private:
  std::uint32_t bits_ = ~0U;
};

/// Adds the rows of a tile from `first` on, and its columns from `first_column` on, each times its weight. Rows that
/// are not seen are left out, since padding may hold NaN.
template <int Columns, int Tokens, class Tile>
ESTOC_DEVICE void add_weighted_rows(Accumulator<Columns>& sums, const Accumulator<Tokens>& weights, const Tile& tile,
                                    int first, int first_column, const SeenTokens& seen) {
  using T = typename Tile::Element;
  const auto add = [&](bool leaves_out) {
    ESTOC_UNROLL
    for (int i = 0; i < Tokens / mma_depth; ++i) {
      const PackedChunk packed = pack_chunk<T>(weights.template chunk<mma_depth>(i));
      const FragmentA<T> a{{packed.pairs[0], packed.pairs[1], packed.pairs[2], packed.pairs[3]}};
      ESTOC_UNROLL
      for (int j = 0; j < Columns / 16; ++j) {
        auto b = load_fragment_b<16, arch::Major::mn>(tile, first_column + 16 * j, first + mma_depth * i);
        ESTOC_UNROLL
        for (int r = 0; r < 4; ++r) b.pairs[0][r] &= leaves_out ? seen.pair_mask(2 * i + r % 2) : ~0U;
        Accumulator<16> part = sums.template chunk<16>(j);
        add_product(part, a, b);
        sums.set_chunk(j, part);
      }
    }
  };
  seen.all() ? add(false) : add(true);
}

}  // namespace estoc::detail

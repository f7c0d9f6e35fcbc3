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

  /// Calls `visit(first token, their weights, leave_out)` for each 16. `leave_out(b)` is a fragment of their rows with
  /// zeros for those that are not seen, since padding may hold NaN.
  template <class T, int Tokens, class Visit>
  ESTOC_DEVICE void for_each_chunk(const Accumulator<Tokens>& weights, Visit visit) const {
    const auto walk = [&](bool leaves_out) {
      ESTOC_UNROLL
      for (int i = 0; i < Tokens / mma_depth; ++i) {
        const PackedChunk packed = pack_chunk<T>(weights.template chunk<mma_depth>(i));
        const FragmentA<T> a{{packed.pairs[0], packed.pairs[1], packed.pairs[2], packed.pairs[3]}};
        visit(mma_depth * i, a, [&](FragmentB<T, 16> b) {
          ESTOC_UNROLL
          for (int r = 0; r < 4; ++r) b.pairs[0][r] &= leaves_out ? pair_mask(2 * i + r % 2) : ~0U;
          return b;
        });
      }
    };
    __all_sync(~0U, bits_ == ~0U) != 0 ? walk(false) : walk(true);
  }

 private:
  /// The mask for the lane's pair among these eight tokens.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t pair_mask(int eight) const {
    return ((bits_ >> 2 * eight & 1) != 0 ? 0xffffU : 0) | ((bits_ >> 2 * eight & 2) != 0 ? 0xffff0000U : 0);
  }

  std::uint32_t bits_ = ~0U;
};

/// Turns the forward pass's dot products into scores, with every option. `own_rows()` gives the `LaneRows`.
template <int Keys, class OwnRows>
ESTOC_DEVICE SeenTokens scale_and_mask(Accumulator<Keys>& scores, float scale, const ForwardParams& params,
                                       const TokenTile& tile, OwnRows own_rows, int first_key, bool is_unmasked) {
  const float softcap = params.scales.softcap;
  if (softcap > 0) cap_scores(scores, scale / softcap);
  const float factor = softcap > 0 ? softcap : scale;
  scale_rows(scores, {{factor, factor}});
  const Heads& mask = params.problem.mask;
  if (is_unmasked && !mask.present()) return {};
  const LaneRows rows = own_rows();
  hide_outside_band(scores, tile, rows, first_key);
  if (!mask.present()) return {};
  const RowValues<int> heads{{tile.first_head + rows.heads[0], tile.first_head + rows.heads[1]}};
  apply_mask<Side::queries>(scores, mask, tile, rows, heads, first_key);
  return SeenTokens(scores);
}

template <int Columns, class T>
ESTOC_DEVICE void add_to_chunk(Accumulator<Columns>& sums, int index, const FragmentA<T>& a,
                               const FragmentB<T, 16>& b) {
  Accumulator<16> part = sums.template chunk<16>(index);
  add_product(part, a, b);
  sums.set_chunk(index, part);
}

/// Adds the rows of a tile from `first` on, and its columns from `first_column` on, each times its weight.
template <int Columns, int Tokens, class Tile>
ESTOC_DEVICE void add_weighted_rows(Accumulator<Columns>& sums, const Accumulator<Tokens>& weights, const Tile& tile,
                                    int first, int first_column, const SeenTokens& seen) {
  using T = typename Tile::Element;
  seen.for_each_chunk<T>(weights, [&](int token, const FragmentA<T>& a, auto leave_out) {
    ESTOC_UNROLL
    for (int j = 0; j < Columns / 16; ++j) {
      add_to_chunk(sums, j, a,
                   leave_out(load_fragment_b<16, arch::Major::mn>(tile, first_column + 16 * j, first + token)));
    }
  });
}

}  // namespace estoc::detail

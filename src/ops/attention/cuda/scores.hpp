// What happens to a warp's scores before the softmax: the soft cap, and hiding by position or by a mask.
#pragma once

#include "ops/attention/cuda/token_tile.hpp"

namespace estoc::detail {

inline constexpr float hidden_score = -HUGE_VALF;
inline constexpr float log2_e = 1.4426950408889634F;

ESTOC_DEVICE float approximate_exp(float exponent) { return arch::approximate_exp2(exponent * log2_e); }

/// Replaces each score s with tanh(s * scale / softcap), which is still to be multiplied by the cap. The hardware's own
/// tanh is good to 11 bits, which a cap of 50 would turn into an error of 2% in a probability.
template <int Columns>
ESTOC_DEVICE void cap_scores(Accumulator<Columns>& scores, float scale_over_cap) {
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 2; ++i) scores.values[i] = tanhf(scores.values[i] * scale_over_cap);
}

/// The same in a third of the instructions. Its error is a few ulps of 1, and not of the result, so it serves only caps
/// of up to `largest_quick_cap`.
template <int Columns>
ESTOC_DEVICE void cap_scores_quickly(Accumulator<Columns>& scores, float scale_over_cap) {
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 2; ++i) {
    const float power = arch::approximate_exp2(scores.values[i] * (2 * log2_e * scale_over_cap));
    scores.values[i] = fmaf(arch::approximate_reciprocal(power + 1), -2, 1);
  }
}

/// Replaces the elements that lie outside the causal mask, the window or either length, even if they are NaN.
/// `first` is the index of the first column's token.
template <int Columns>
ESTOC_DEVICE void hide_outside_band(Accumulator<Columns>& scores, const TokenTile& tile, const LaneRows& rows,
                                    int first, float hidden = hidden_score) {
  const int own = first + scores.column(lane_index() % 4, 0);
  ESTOC_UNROLL
  for (int half = 0; half < 2; ++half) {
    const int token = rows.tokens[half];
    const int begin = tile.lowest + token - own;
    const int end = token < tile.used ? min(tile.highest + token + 1, tile.seen.end) - own : 0;
    // A bit for each of the lane's columns, which are the first two of every 8. ptxas tests seven in one instruction.
    const auto bits_below = [](int column, int word) {
      const int count = max(column, 0) / 8 * 2 + min(max(column, 0) % 8, 2) - 16 * word;
      return (1U << min(max(count, 0), 16)) - 1;
    };
    ESTOC_UNROLL
    for (int word = 0; 64 * word < Columns; ++word) {
      const std::uint32_t seen = bits_below(end, word) & ~bits_below(begin, word);
      ESTOC_UNROLL
      for (int nth = 16 * word; nth < min(16 * word + 16, Columns / 4); ++nth) {
        float& score = scores.values[scores.value_at(half, nth)];
        const int column = scores.column(0, scores.value_at(half, nth));
        score = (Columns <= 32 ? column >= begin && column < end : (seen >> nth % 16 & 1) != 0) ? score : hidden;
      }
    }
  }
}

/// Applies the caller's mask to the scores that the band has left. The others may lie outside the mask's extents.
/// `heads` are the query heads of the lane's rows.
template <Side Own, int Columns>
ESTOC_DEVICE void apply_mask(Accumulator<Columns>& scores, const Heads& mask, const TokenTile& tile,
                             const LaneRows& rows, const RowValues<int>& heads, int first) {
  const int own = first + scores.column(lane_index() % 4, 0);
  const auto apply = [&]<class T>(T) {
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Matrix matrix = Own == Side::queries ? mask[heads[half]] : mask[heads[half]].transposed();
      const std::int64_t start = matrix.offset(tile.sequence, tile.first + rows.tokens[half], own);
      ESTOC_UNROLL
      for (int nth = 0; nth < Columns / 4; ++nth) {
        const int i = scores.value_at(half, nth);
        if (scores.values[i] == hidden_score) continue;
        const T entry = static_cast<const T*>(matrix.data)[start + scores.column(0, i) * matrix.column_stride];
        if constexpr (std::is_same_v<T, std::uint8_t>) {
          if (entry == 0) scores.values[i] = hidden_score;
        } else {
          const auto term = static_cast<float>(entry);
          scores.values[i] = term == hidden_score ? term : scores.values[i] + term;
        }
      }
    }
  };
  switch (mask.first.type) {
    case DType::u8: return apply(std::uint8_t{});
    case DType::f16: return apply(f16{});
    case DType::bf16: return apply(bf16{});
    default: return apply(float{});
  }
}

}  // namespace estoc::detail

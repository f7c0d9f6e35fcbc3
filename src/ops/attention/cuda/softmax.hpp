// The online softmax of a warp's 16 rows.
#pragma once

#include "ops/attention/cuda/scores.hpp"

namespace estoc::detail {

/// A weight is the exponential of a score less its row's base. The base moves in large strides, so after the first few
/// steps most need no rescaling of the output.
///
/// If `Fused`, scores come unscaled, a weight costs one FMA and one ex2, and the base stays above the scores. They must
/// then be far from the limits of a float, as those under an added mask need not be.
template <bool Fused>
class OnlineSoftmax {
 public:
  /// `scale` is positive, and counts only if `Fused`.
  ESTOC_DEVICE explicit OnlineSoftmax(float scale = 1) : to_base_(Fused ? scale * log2_e : 1) {}

  /// Replaces scores with weights. Returns the factors for whatever was summed with earlier ones.
  template <int Columns>
  ESTOC_DEVICE RowValues<> update(Accumulator<Columns>& scores) {
    const RowValues<> largest = reduce_rows(scores, Larger());
    const RowValues<> factors = raise_bases({{largest[0] * to_base_, largest[1] * to_base_}});
    shift(scores, hidden_score);
    exponentiate(scores);
    return factors;
  }

  /// The same where few bases rise. Only if one of the warp's does, it calls `rescale(factors)` and returns true. The
  /// exponents' signs tell that, in half the instructions that the maxima take, and with no shuffle.
  template <int Columns, class Rescale>
  ESTOC_DEVICE bool update_by_signs(Accumulator<Columns>& scores, Rescale rescale) requires Fused {
    constexpr float lowest_base = -1024;  // One that lay far below the scores would swamp them.
    const RowValues<> guesses = shift(scores, lowest_base);
    int signs[] = {bases_[0] > lowest_base ? -1 : 0, bases_[1] > lowest_base ? -1 : 0};
    ESTOC_UNROLL
    for (int i = 0; i < Columns / 2; ++i) signs[i / 2 % 2] &= __float_as_int(scores.values[i]);
    const bool rises = __any_sync(~0U, (signs[0] & signs[1]) >= 0) != 0;
    if (__builtin_expect(rises, 0)) {
      const RowValues<> largest = reduce_rows(scores, Larger());
      rescale(raise_bases({{largest[0] - guesses[0], largest[1] - guesses[1]}}));
      const RowValues<> shifts = shifts_above(hidden_score);
      transform_rows(scores, RowValues<>{{shifts[0] - guesses[0], shifts[1] - guesses[1]}}, Sum());
    }
    exponentiate(scores);
    return rises;
  }

  template <int Columns>
  ESTOC_DEVICE static void rescale(Accumulator<Columns>& acc, const RowValues<>& factors) {
    if (__any_sync(~0U, factors[0] != 1 || factors[1] != 1)) scale_rows(acc, factors);
  }

  struct Totals {
    RowValues<> factors;  // These turn the weighted sums into means.
    RowValues<> lse;
  };

  /// Counts each row's sink as one more score, if this piece of the tile takes them.
  [[nodiscard]] ESTOC_DEVICE Totals finish(const Matrix& sinks, const TokenTile& tile, const LaneRows& rows) const {
    const RowValues<> sums = reduce_rows(sums_, Sum());
    Totals totals;
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      totals.factors[i] = sums[i] == 0 ? 0 : arch::approximate_reciprocal(sums[i]);
      totals.lse[i] = fmaf(bases_[i], to_log2 / log2_e, __logf(sums[i]));
    }
    if (!sinks.present() || !tile.takes_sinks) return totals;
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      const float sink = load_scale(sinks.data, sinks.type, sinks.offset(0, 0, tile.first_head + rows.heads[i]));
      if (sink == hidden_score) continue;
      const float top = fmaxf(totals.lse[i], sink);
      const float of_keys = approximate_exp(totals.lse[i] - top);
      const float all = of_keys + approximate_exp(sink - top);
      totals.factors[i] *= of_keys * arch::approximate_reciprocal(all);
      totals.lse[i] = top + __logf(all);
    }
    return totals;
  }

 private:
  static constexpr float to_log2 = Fused ? 1 : log2_e;  // From the unit of the bases.
  /// A base that a score passes by more than the tolerance moves to that score, plus the headroom.
  static constexpr float tolerance = Fused ? 0 : 4 / log2_e, headroom = Fused ? 4 : 0;

  struct Sum {
    ESTOC_DEVICE float operator()(float a, float b) const { return a + b; }
  };
  struct Larger {
    ESTOC_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
  };

  /// Minus each base that lies above `least`, and else 0.
  [[nodiscard]] ESTOC_DEVICE RowValues<> shifts_above(float least) const {
    return {{bases_[0] > least ? -bases_[0] : 0, bases_[1] > least ? -bases_[1] : 0}};
  }

  /// Turns scores into exponents by those shifts, and returns them.
  template <int Columns>
  ESTOC_DEVICE RowValues<> shift(Accumulator<Columns>& scores, float least) const {
    const RowValues<> shifts = shifts_above(least);
    transform_rows(scores, shifts, [&](float score, float by) { return fmaf(score, to_base_, by) * to_log2; });
    return shifts;
  }

  /// Returns the factors for whatever was summed so far.
  ESTOC_DEVICE RowValues<> raise_bases(const RowValues<>& largest) {
    RowValues<> factors;
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      const bool rises = largest[i] - bases_[i] > tolerance;
      const float raised = largest[i] + headroom;
      factors[i] = rises ? arch::approximate_exp2((bases_[i] - raised) * to_log2) : 1;
      bases_[i] = rises ? raised : bases_[i];
      sums_[i] *= factors[i];
    }
    return factors;
  }

  template <int Columns>
  ESTOC_DEVICE void exponentiate(Accumulator<Columns>& exponents) {
    ESTOC_UNROLL
    for (float& value : exponents.values) value = arch::approximate_exp2(value);
    const RowValues<> added = reduce_rows_in_lane(exponents, Sum());
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) sums_[i] += added[i];
  }

  float to_base_;
  RowValues<> bases_{{hidden_score, hidden_score}};
  RowValues<> sums_{{0, 0}};  // This lane's share.
};

}  // namespace estoc::detail

// The online softmax of a warp's 16 rows.
#pragma once

#include "ops/attention/cuda/scores.hpp"

namespace estoc::detail {

/// A weight is the exponential of a score less its row's base. The base moves in large strides, so after the first few
/// steps most need no rescaling of the output.
///
/// If `Fused`, scores come unscaled, and a weight costs one FMA and one ex2. They must then be far from the limits of a
/// float, as those under an added mask need not be.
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
    exponentiate(scores);
    return factors;
  }

  /// Whether these scores may need `update` in some lane of the warp. If not, `exponentiate` is enough.
  ///
  /// Floats that are not negative order as their bits do, and a maximum of integers takes three at once. So this needs
  /// half the instructions of the rows' maxima, and no shuffle. Negative scores count as 0.
  template <int Columns>
  [[nodiscard]] ESTOC_DEVICE bool may_raise_bases(const Accumulator<Columns>& scores) const requires Fused {
    int largest[2][2] = {};  // Two for each row, so that their latencies overlap.
    ESTOC_UNROLL
    for (int i = 0; i < Columns / 2; i += 2) {
      int& own = largest[i / 2 % 2][i / 4 % 2];
      own = max(max(own, __float_as_int(scores.values[i])), __float_as_int(scores.values[i + 1]));
    }
    const auto excess = [&](int i) {
      return fmaf(__int_as_float(max(largest[i][0], largest[i][1])), to_base_, -bases_[i]);
    };
    return __any_sync(~0U, fmaxf(excess(0), excess(1)) > tolerance) != 0;
  }

  template <int Columns>
  ESTOC_DEVICE void exponentiate(Accumulator<Columns>& scores) {
    const RowValues<> shifts{{bases_[0] > hidden_score ? -bases_[0] : 0, bases_[1] > hidden_score ? -bases_[1] : 0}};
    transform_rows(scores, shifts, [&](float score, float shift) {
      return arch::approximate_exp2(fmaf(score, to_base_, shift) * to_log2);
    });
    const RowValues<> added = reduce_rows_in_lane(scores, Sum());
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) sums_[i] += added[i];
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
  /// A base that a score passes by more than this moves to that score. Weights stay within the range of f16.
  static constexpr float tolerance = Fused ? 12 : 4 / log2_e;

  struct Sum {
    ESTOC_DEVICE float operator()(float a, float b) const { return a + b; }
  };
  struct Larger {
    ESTOC_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
  };

  /// Returns the factors for whatever was summed so far.
  ESTOC_DEVICE RowValues<> raise_bases(const RowValues<>& largest) {
    RowValues<> factors;
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      const bool rises = largest[i] - bases_[i] > tolerance;
      factors[i] = rises ? arch::approximate_exp2((bases_[i] - largest[i]) * to_log2) : 1;
      bases_[i] = rises ? largest[i] : bases_[i];
      sums_[i] *= factors[i];
    }
    return factors;
  }

  float to_base_;
  RowValues<> bases_{{hidden_score, hidden_score}};
  RowValues<> sums_{{0, 0}};  // This lane's share.
};

}  // namespace estoc::detail

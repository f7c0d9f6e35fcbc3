// The online softmax of a warp's 16 rows, and the merge of results that were computed over different keys.
#pragma once

#include "ops/attention/cuda/row_io.hpp"
#include "ops/attention/cuda/scores.hpp"

namespace estoc::detail {

class OnlineSoftmax {
 public:
  /// Scores are multiplied by `scale`, which is positive.
  ESTOC_DEVICE explicit OnlineSoftmax(float scale) : scale_log2_(scale * log2_e) {}

  /// Replaces scores with weights. Returns the factors for whatever was summed with earlier ones. If `Fused`, a weight
  /// costs one FMA and one ex2, but the scores must be far from the limits of a float, as an added mask's need not be.
  template <bool Fused, int Columns>
  ESTOC_DEVICE RowValues<> update(Accumulator<Columns>& scores) {
    const RowValues<> largest = reduce_rows(scores, [](float a, float b) { return fmaxf(a, b); });
    RowValues<> factors;
    RowValues<> shifts;
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      const float growth = (largest[i] - base_[i]) * scale_log2_;
      factors[i] = growth > tolerated_growth ? arch::approximate_exp2(-growth) : 1;
      base_[i] = growth > tolerated_growth ? largest[i] : base_[i];
      shifts[i] = base_[i] == hidden_score ? 0 : -base_[i] * (Fused ? scale_log2_ : 1);
    }
    transform_rows(scores, shifts, [&](float score, float shift) {
      return arch::approximate_exp2(Fused ? fmaf(score, scale_log2_, shift) : (score + shift) * scale_log2_);
    });
    const RowValues<> added = reduce_rows_in_lane(scores, [](float a, float b) { return a + b; });
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) sums_[i] = fmaf(sums_[i], factors[i], added[i]);
    return factors;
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
    const RowValues<> sums = reduce_rows(sums_, [](float a, float b) { return a + b; });
    Totals totals;
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      totals.factors[i] = sums[i] == 0 ? 0 : arch::approximate_reciprocal(sums[i]);
      totals.lse[i] = fmaf(base_[i], scale_log2_ * (1 / log2_e), __logf(sums[i]));
      if (!sinks.present() || !tile.takes_sinks) continue;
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
  /// A row keeps its base until a weight would pass 2 to this power. After the first few steps, most steps then spare
  /// the multiplication of the whole output.
  static constexpr float tolerated_growth = 4;

  float scale_log2_;
  RowValues<> base_{{hidden_score, hidden_score}};
  RowValues<> sums_{{0, 0}};  // This lane's share.
};

/// Four columns of one row of the output, over more and more of its keys.
struct MergedColumns {
  float top = hidden_score;
  float weight = 0;  // With `sum`, in units of exp(top).
  float4 sum{};

  /// Adds a result and its lse.
  ESTOC_DEVICE void add(float4 mean, float lse) { add({lse, 1, mean}); }

  ESTOC_DEVICE void add(const MergedColumns& other) {
    const float next = fmaxf(top, other.top);
    const float base = next == hidden_score ? 0 : next;
    const float kept = approximate_exp(top - base);
    const float taken = approximate_exp(other.top - base);
    const auto mix = [&](float own, float others) { return fmaf(own, kept, others * taken); };
    *this = {next,
             mix(weight, other.weight),
             {mix(sum.x, other.sum.x), mix(sum.y, other.sum.y), mix(sum.z, other.sum.z), mix(sum.w, other.sum.w)}};
  }

  [[nodiscard]] ESTOC_DEVICE float lse() const { return top + __logf(weight); }

  [[nodiscard]] ESTOC_DEVICE float4 mean() const {
    const float factor = weight == 0 ? 0 : arch::approximate_reciprocal(weight);
    return {sum.x * factor, sum.y * factor, sum.z * factor, sum.w * factor};
  }

  ESTOC_DEVICE void store(const AttentionOutput& output, Place place, int head, int column) const {
    store_four(output.o, output.o.row(place, head), column, mean());
    if (column == 0 && output.lse.present()) *output.lse.row<float>(place, head) = lse();
  }
};

}  // namespace estoc::detail

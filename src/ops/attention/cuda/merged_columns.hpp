#pragma once

#include "ops/attention/cuda/row_io.hpp"
#include "ops/attention/cuda/scores.hpp"

namespace estoc::detail {

/// Four columns of one row of the output, over more and more of its keys.
struct MergedColumns {
  float top = hidden_score;
  float weight = 0;  // With `sum`, in units of exp(top).
  float4 sum{};

  /// One result and its lse.
  ESTOC_DEVICE static MergedColumns of(float4 mean, float lse) { return {lse, 1, mean}; }

  /// The largest is found first, so that the exponentials do not wait for one another.
  template <int Count>
  ESTOC_DEVICE void add(const MergedColumns (&others)[Count]) {
    float next = top;
    ESTOC_UNROLL
    for (const MergedColumns& other : others) next = fmaxf(next, other.top);
    const float base = next == hidden_score ? 0 : next;
    const float kept = approximate_exp(top - base);
    *this = {next, weight * kept, {sum.x * kept, sum.y * kept, sum.z * kept, sum.w * kept}};
    ESTOC_UNROLL
    for (const MergedColumns& other : others) {
      const float taken = approximate_exp(other.top - base);
      weight = fmaf(other.weight, taken, weight);
      sum = {fmaf(other.sum.x, taken, sum.x), fmaf(other.sum.y, taken, sum.y), fmaf(other.sum.z, taken, sum.z),
             fmaf(other.sum.w, taken, sum.w)};
    }
  }

  /// Adds `load(i)` for every `stride`th i from `first` up to `end`, with `Batch` loads in flight.
  template <int Batch, class Load>
  ESTOC_DEVICE void gather(int first, int end, int stride, Load load) {
    ESTOC_NO_UNROLL
    for (; first < end; first += Batch * stride) {
      MergedColumns loaded[Batch];
      ESTOC_UNROLL
      for (int i = 0; i < Batch; ++i) {
        if (first + i * stride < end) loaded[i] = load(first + i * stride);
      }
      add(loaded);
    }
  }

  /// Each run of `lanes` neighbours, a power of two, ends with their total. The whole warp calls it.
  ESTOC_DEVICE void add_neighbours(int lanes) {
    ESTOC_NO_UNROLL
    for (int distance = 1; distance < lanes; distance *= 2) {
      const MergedColumns other[] = {
          shuffle_words(*this, [&](auto word) { return __shfl_xor_sync(~0U, word, distance); })};
      add(other);
    }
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

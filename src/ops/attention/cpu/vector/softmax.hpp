// The steps between attention's products.
#pragma once

#include <cstring>

#include "cpu/vector/silu.hpp"
#include "ops/attention/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// exp(score - largest), which is exactly 0 for a hidden key, even if all are hidden. It is at most 1, because under a
/// huge added mask the rounding of a saved `largest` alone could make it overflow.
template <class Unit>
typename Unit::Vector softmax_weight(typename Unit::Vector score, typename Unit::Vector largest) {
  const auto exponent = score - (largest == -__builtin_inff() ? 0.0F : largest);
  return exponent < -80.0F ? 0.0F : exponential<Unit>(exponent > 0.0F ? 0.0F : exponent);
}

template <class Unit>
[[gnu::flatten]] void soft_cap(const QueryColumns& scores, float cap, float* slopes) {
  using Vector = typename Unit::Vector;
  for (std::int64_t key = 0; key < scores.rows; ++key) {
    for (std::int64_t at = key * tile_queries; at < key * tile_queries + scores.columns; at += Unit::lanes) {
      const Vector x = read<Vector>(scores.data + at) / cap;
      // Near 0 the quotient would cancel, so tanh is its Taylor series there.
      const Vector square = x * x;
      Vector series = square * (62.0F / 2835);
      for (const float coefficient : {-17.0F / 315, 2.0F / 15, -1.0F / 3}) series = (series + coefficient) * square;
      const Vector share = square < 0.0625F ? x + x * series : 1.0F - 2.0F / (exponential<Unit>(x + x) + 1.0F);
      const Vector capped = share * cap;
      const Vector slope = 1.0F - share * share;
      std::memcpy(scores.data + at, &capped, sizeof capped);
      std::memcpy(slopes + at, &slope, sizeof slope);
    }
  }
}

template <class Unit>
[[gnu::flatten]] void weigh(const QueryColumns& given, float* maxima, float* sums, const QueryColumns& given_outputs) {
  using Vector = typename Unit::Vector;
  const QueryColumns scores = given, outputs = given_outputs;  // The stores cannot change copies.
  for (std::int64_t query = 0; query < scores.columns; query += Unit::lanes) {
    const auto before = read<Vector>(maxima + query);
    Vector largest = before;
    for (std::int64_t key = 0; key < scores.rows; ++key) {
      const auto score = read<Vector>(scores.data + key * tile_queries + query);
      largest = score > largest ? score : largest;
    }
    Vector sum{};
    for (std::int64_t key = 0; key < scores.rows; ++key) {
      float* const at = scores.data + key * tile_queries + query;
      const Vector weight = softmax_weight<Unit>(read<Vector>(at), largest);
      std::memcpy(at, &weight, sizeof weight);
      sum += weight;
    }
    const Vector kept = softmax_weight<Unit>(before, largest);
    sum += kept * read<Vector>(sums + query);
    std::memcpy(sums + query, &sum, sizeof sum);
    std::memcpy(maxima + query, &largest, sizeof largest);
    for (std::int64_t feature = 0; feature < outputs.rows; ++feature) {
      float* const at = outputs.data + feature * tile_queries + query;
      const Vector rescaled = kept * read<Vector>(at);
      std::memcpy(at, &rescaled, sizeof rescaled);
    }
  }
}

template <class Unit>
[[gnu::flatten]] void differentiate(const QueryColumns& given, float* gradients, const float* lse, const float* deltas,
                                    const float* slopes) {
  using Vector = typename Unit::Vector;
  const QueryColumns scores = given;
  for (std::int64_t key = 0; key < scores.rows; ++key) {
    for (std::int64_t query = 0; query < scores.columns; query += Unit::lanes) {
      const std::int64_t at = key * tile_queries + query;
      const Vector probability = softmax_weight<Unit>(read<Vector>(scores.data + at), read<Vector>(lse + query));
      Vector gradient = probability * (read<Vector>(gradients + at) - read<Vector>(deltas + query));
      if (slopes != nullptr) gradient *= read<Vector>(slopes + at);
      gradient = probability == 0.0F ? 0.0F : gradient;  // A hidden key's factors may be NaN.
      std::memcpy(scores.data + at, &probability, sizeof probability);
      std::memcpy(gradients + at, &gradient, sizeof gradient);
    }
  }
}

}  // namespace estoc::detail::cpu

// Single rows of attention's results and gradients, in FP64 on the host. Nothing is shared with the library. A row is
// one head of one token, and they count through an array in that order.
#pragma once

#include <vector>

#include "bench/attention_arguments.hpp"
#include "bench/attention_shape.hpp"
#include "bench/host_rows.hpp"
#include "bench/row_verifier.hpp"

namespace estoc::cli {

/// A row takes time that is linear in its sequence's length, and any number of threads may ask for rows.
class AttentionReference {
 public:
  /// Copies the inputs to the host. Those of a backward pass include `o` and `lse`.
  AttentionReference(BenchDevice& device, const AttentionShape& shape, const AttentionArguments& arguments);

  [[nodiscard]] ExpectedRow o(std::int64_t query) const;
  [[nodiscard]] ExpectedRow d_q(std::int64_t query) const;
  /// These two take each query's `lse` as given, since working them all out would take quadratic time.
  [[nodiscard]] ExpectedRow d_k(std::int64_t key) const;
  [[nodiscard]] ExpectedRow d_v(std::int64_t key) const;

 private:
  /// An element of P or dS, between the rows of a query and a key, and what arithmetic in FP32 may add to it.
  struct Weight {
    std::int64_t query;
    std::int64_t key;
    double value;
    double error;
  };
  using Weights = std::vector<Weight>;

  [[nodiscard]] Weight exponential(std::int64_t query, std::int64_t key, double score, double lse) const;
  [[nodiscard]] Weights probabilities_of_query(std::int64_t query) const;
  [[nodiscard]] Weights probabilities_of_key(std::int64_t key) const;
  [[nodiscard]] Weights score_gradients(Weights probabilities) const;
  [[nodiscard]] ExpectedRow weighted_sum(const Weights& weights, std::int64_t Weight::*row, const HostRows& rows) const;
  [[nodiscard]] double error_of_sum(std::int64_t terms) const;

  const BenchDevice* device_;
  AttentionShape shape_;
  KeyPages pages_;
  std::vector<std::int32_t> query_ends_;
  double scale_;
  double error_of_dot_;
  HostRows q_;
  HostRows k_;
  HostRows v_;
  HostRows o_;
  HostRows d_o_;
  std::vector<float> lse_;
};

}  // namespace estoc::cli

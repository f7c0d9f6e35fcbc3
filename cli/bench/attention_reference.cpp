#include "bench/attention_reference.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "bench_device/verifier.hpp"

namespace estoc::cli {
namespace {

double dot(const std::vector<double>& first, const std::vector<double>& second) {
  return std::inner_product(first.begin(), first.end(), second.begin(), 0.0);
}

}  // namespace

AttentionReference::AttentionReference(BenchDevice& device, const AttentionShape& shape,
                                       const AttentionArguments& arguments)
    : device_(&device),
      shape_(shape),
      pages_(shape),
      query_ends_(shape.query_ends()),
      scale_(1 / std::sqrt(static_cast<double>(shape.head_size))),
      error_of_dot_(error_of_sum(std::max(shape.head_size, shape.value_size))),
      q_(device, arguments.q),
      k_(device, arguments.k, arguments.options.k_scale.factor),
      v_(device, arguments.v, arguments.options.v_scale.factor) {
  if (!arguments.gradients || !arguments.lse) return;
  o_ = HostRows(device, arguments.o);
  d_o_ = HostRows(device, arguments.gradients->o);
  lse_.resize(static_cast<std::size_t>(query_ends_.back() * shape.heads));
  device.copy_to_host(lse_.data(), arguments.lse->data(), lse_.size() * sizeof(float));
}

ExpectedRow AttentionReference::o(std::int64_t query) const {
  return weighted_sum(probabilities_of_query(query), &Weight::key, v_);
}

ExpectedRow AttentionReference::d_q(std::int64_t query) const {
  return weighted_sum(score_gradients(probabilities_of_query(query)), &Weight::key, k_);
}

ExpectedRow AttentionReference::d_k(std::int64_t key) const {
  return weighted_sum(score_gradients(probabilities_of_key(key)), &Weight::query, q_);
}

ExpectedRow AttentionReference::d_v(std::int64_t key) const {
  return weighted_sum(probabilities_of_key(key), &Weight::query, d_o_);
}

/// A scaled score's partial sums are about 1, and its absolute error is the exponential's relative one.
AttentionReference::Weight AttentionReference::exponential(std::int64_t query, std::int64_t key, double score,
                                                           double lse) const {
  const double probability = std::exp(score - lse);
  return {query, key, probability, probability * error_of_dot_ * (std::abs(score) + 1)};
}

AttentionReference::Weights AttentionReference::probabilities_of_query(std::int64_t query) const {
  const std::int64_t token = query / shape_.heads;
  const std::int64_t kv_head = query % shape_.heads / (shape_.heads / shape_.kv_heads);
  const std::int64_t sequence = std::ranges::upper_bound(query_ends_, token) - query_ends_.begin();
  const std::int64_t later_queries = query_ends_[sequence] - 1 - token;
  const std::int64_t seen = shape_.sequences[sequence].keys - (shape_.causal ? later_queries : 0);

  // Standard normal inputs give scores far too small to overflow in FP64, so no maximum is taken off.
  const std::vector<double> own = q_[query];
  Weights weights;
  double total = 0;
  for (std::int64_t index = 0; index < seen; ++index) {
    const std::int64_t key = pages_.token(sequence, index) * shape_.kv_heads + kv_head;
    total += weights.emplace_back(exponential(query, key, scale_ * dot(own, k_[key]), 0)).value;
  }
  for (Weight& weight : weights) {
    weight.value /= total;
    weight.error /= total;
  }
  return weights;
}

/// In a backward pass, every sequence has the same number of queries and of keys.
AttentionReference::Weights AttentionReference::probabilities_of_key(std::int64_t key) const {
  const std::int64_t length = shape_.sequences.front().keys;
  const std::int64_t sequence = key / shape_.kv_heads / length;
  const std::int64_t group = shape_.heads / shape_.kv_heads;
  const std::int64_t first_head = key % shape_.kv_heads * group;

  const std::vector<double> own = k_[key];
  Weights weights;
  for (std::int64_t index = shape_.causal ? key / shape_.kv_heads % length : 0; index < length; ++index) {
    for (std::int64_t head = first_head; head < first_head + group; ++head) {
      const std::int64_t query = (sequence * length + index) * shape_.heads + head;
      const double lse = lse_[(sequence * shape_.heads + head) * length + index];
      weights.push_back(exponential(query, key, scale_ * dot(q_[query], own), lse));
    }
  }
  return weights;
}

/// dS = scale * P * (dP - D). The difference may cancel, so its error comes from the sizes of both dot products.
AttentionReference::Weights AttentionReference::score_gradients(Weights probabilities) const {
  const double partial_sums = 2 * std::sqrt(static_cast<double>(shape_.value_size));
  for (Weight& weight : probabilities) {
    const std::vector<double> d_o = d_o_[weight.query];
    const double d_p = dot(d_o, v_[weight.key]);
    const double mean = dot(d_o, o_[weight.query]);
    const double error_of_difference = error_of_dot_ * (std::abs(d_p) + std::abs(mean) + partial_sums);
    weight.error = scale_ * (weight.error * std::abs(d_p - mean) + weight.value * error_of_difference);
    weight.value *= scale_ * (d_p - mean);
  }
  return probabilities;
}

/// A tensor core takes the weights in the inputs' type. Their errors have random signs, and so add as squares.
ExpectedRow AttentionReference::weighted_sum(const Weights& weights, std::int64_t Weight::*row,
                                             const HostRows& rows) const {
  // A rounding is typically 0.4 of its bound, so this is about 7 standard deviations even if both P and dS are rounded.
  constexpr double margin = 4;
  const Rounding rounding = rounding_to(shape_.type);
  const std::vector<double> zeros(static_cast<std::size_t>(rows.columns()));
  ExpectedRow sum{zeros, zeros, error_of_sum(std::ssize(weights))};
  for (const Weight& weight : weights) {
    const double size = std::abs(weight.value);
    const double bound = margin * (weight.error + rounding.relative * size + rounding.absolute) + sum.summing * size;
    const std::vector<double> values = rows[weight.*row];
    for (std::size_t column = 0; column < values.size(); ++column) {
      sum.values[column] += weight.value * values[column];
      sum.slack[column] += bound * bound * values[column] * values[column];
    }
  }
  for (double& slack : sum.slack) slack = std::sqrt(slack);
  return sum;
}

double AttentionReference::error_of_sum(std::int64_t terms) const {
  const View none(static_cast<void*>(nullptr), shape_.type, {0, terms}, device_->id());
  return summing_error(*device_, none, none, Inputs::independent_with_mean_zero, Math::ieee, 0);
}

}  // namespace estoc::cli

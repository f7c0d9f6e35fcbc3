#include "bench/moe_verifier.hpp"

#include <algorithm>
#include <cmath>

#include <estoc/quantize.hpp>

#include "bench_device/reference_product.hpp"
#include "bench_device/verifier.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

using Floats = std::vector<float>;

/// What the first product multiplies for this token.
Floats multiplied_token(BenchDevice& device, const MoeShape& shape, const View& x, std::int64_t token) {
  std::vector<std::byte> stored(static_cast<std::size_t>(shape.width * size_of(x.dtype())));
  device.copy_to_host(stored.data(), x.slice(0, token, token + 1).data(), stored.size());
  Floats values(static_cast<std::size_t>(shape.width));
  for (std::int64_t column = 0; column < shape.width; ++column) {
    values[column] = static_cast<float>(read_element(stored.data(), x.dtype(), column));
  }
  if (!shape.quantizes()) return values;
  const Storage narrow{{1, shape.width}, DType::e4m3, false, Scaling{{1, 128}}};
  stored.resize(narrow.bytes());
  const Scaled codes = narrow.at(stored.data(), Device::cpu()).scaled.value();
  const View wide(values.data(), DType::f32, narrow.shape, Device::cpu());
  quantize(wide, codes);
  dequantize(codes, wide);
  return values;
}

/// One of the layer's two products.
class ExpertReference {
 public:
  ExpertReference(BenchDevice& device, const MoeShape& shape, const ExpertWeights& weights)
      : device_(&device), weights_(weights.source), depth_(weights_.data.shape()[2]) {
    const View a(weights_.data.data(), shape.quantizes() ? DType::e4m3 : shape.token_type(), {0, depth_}, device.id());
    summing_ = summing_error(device, a, weights_.transposed().operand(), Inputs::independent_with_mean_zero, Math::ieee,
                             weights.rounding);
  }

  /// Rows by one expert's weight, all packed.
  [[nodiscard]] Floats operator()(const Floats& rows, std::int64_t expert) const {
    const View a = device_->upload(rows.data(), DType::f32, {std::ssize(rows) / depth_, depth_});
    const View product = reference_product(*device_, a, weights_.matrix(expert).transposed().operand());
    Floats values(static_cast<std::size_t>(product.shape()[1] * product.shape()[2]));
    device_->copy_to_host(values.data(), product.data(), values.size() * sizeof(float));
    return values;
  }

  [[nodiscard]] double summing() const { return summing_; }

 private:
  BenchDevice* device_;
  Input weights_;
  std::int64_t depth_;
  double summing_ = 0;
};

/// The right y of some tokens, as their experts are added one by one.
class LayerReference {
 public:
  struct Token {
    Floats input;
    std::vector<double> sum;
    double squared_error = 0;  // Of each element. The experts' elements have a variance of 1, and random signs.
  };

  /// A token's choice of an expert.
  struct Choice {
    Token* token;
    double weight;
  };

  LayerReference(BenchDevice& device, const MoeShape& shape, const ExpertWeights& gate_up, const ExpertWeights& down)
      : shape_(shape), first_(device, shape, gate_up), second_(device, shape, down) {}

  /// The relative error that storing the activation, the second product and storing its result may add.
  [[nodiscard]] double later_error() const {
    return staging() + (shape_.quantizes() ? rounding_to(DType::e4m3).relative : staging()) + second_.summing();
  }

  void add(std::int64_t expert, const std::vector<Choice>& choices) const {
    Floats inputs;
    for (const Choice& choice : choices) {
      inputs.insert(inputs.end(), choice.token->input.begin(), choice.token->input.end());
    }
    const Floats outputs = second_(activated(first_(inputs, expert), choices), expert);
    auto output = outputs.begin();
    for (const Choice& choice : choices) {
      for (double& sum : choice.token->sum) sum += choice.weight * *output++;
    }
  }

 private:
  [[nodiscard]] double staging() const { return rounding_to(shape_.token_type()).relative; }

  /// Adds what each row may be off by to its token's error.
  [[nodiscard]] Floats activated(Floats products, const std::vector<Choice>& choices) const {
    // A token's norm is about 1, and so is a partial sum.
    const Expectation swiglu{
        .accumulator = {.values = {products.data(), DType::f32, 2 * shape_.inner, 1}, .columns = 2 * shape_.inner},
        .activation = Activation::swiglu,
        .summing = first_.summing(),
        .partial_sum_of_norms = 1,
        .staging = staging()};
    const double later = later_error();
    Floats hidden;
    for (std::int64_t row = 0; row < std::ssize(choices); ++row) {
      const auto& [token, weight] = choices[row];
      for (std::int64_t column = 0; column < shape_.inner; ++column) {
        const auto [value, slack] = swiglu(row, column);
        hidden.push_back(static_cast<float>(value));
        token->squared_error += weight * weight * (slack * slack + later * later * value * value);
      }
    }
    return hidden;
  }

  MoeShape shape_;
  ExpertReference first_;
  ExpertReference second_;
};

}  // namespace

MoeVerifier::MoeVerifier(BenchDevice& device, const MoeShape& shape, const View& x, const ExpertWeights& gate_up,
                         const ExpertWeights& down, const Routing& routing)
    : device_(&device) {
  const std::int64_t count = std::min(shape.tokens, most_sampled);
  std::vector<LayerReference::Token> tokens(static_cast<std::size_t>(count));
  std::vector<std::vector<LayerReference::Choice>> choices(static_cast<std::size_t>(shape.experts));
  for (std::int64_t place = 0; place < count; ++place) {
    const std::int64_t token = sample_.emplace_back(place * (shape.tokens - 1) / std::max<std::int64_t>(count - 1, 1));
    tokens[place] = {multiplied_token(device, shape, x, token),
                     std::vector<double>(static_cast<std::size_t>(shape.width))};
    for (std::int64_t slot = token * shape.k; slot < (token + 1) * shape.k; ++slot) {
      choices[routing.ids[slot]].push_back({&tokens[place], routing.weights[slot]});
    }
  }
  const LayerReference layer(device, shape, gate_up, down);
  for (std::int64_t expert = 0; expert < shape.experts; ++expert) {
    if (!choices[expert].empty()) layer.add(expert, choices[expert]);
  }
  // A rounding is typically 0.4 of its bound, so this is at least 7 standard deviations.
  constexpr double margin = 3;
  for (const LayerReference::Token& token : tokens) {
    expected_.push_back({.accumulator = matrix_of(device.upload(token.sum.data(), DType::f64, {1, shape.width})),
                         .summing = layer.later_error(),
                         .partial_sum_of_norms = margin * std::sqrt(token.squared_error) / layer.later_error()});
  }
}

Verdict MoeVerifier::check(const View& y) const {
  Verdict verdict;
  for (std::size_t place = 0; place < sample_.size(); ++place) {
    const std::int64_t token = sample_[place];
    verdict.include(compare(*device_, matrix_of(y.slice(0, token, token + 1)), expected_[place]),
                    text("token {}", token));
  }
  verdict.include(check_finite(*device_, y), "the tokens that need only be finite");
  return verdict;
}

}  // namespace estoc::cli

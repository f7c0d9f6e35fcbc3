// The right result of a `LayerCase`, worked out without the library. Each step takes ranges of values to ranges.
#include <algorithm>
#include <cmath>

#include "moe/layer_case.hpp"
#include "support/activations.hpp"
#include "support/quantized.hpp"

namespace estoc::test {
namespace {

constexpr double fp32_unit = 0x1p-23;
constexpr std::int64_t fp8_block = 128;

double middle(const Interval& range) { return (range.low + range.high) / 2; }
double radius(const Interval& range) { return (range.high - range.low) / 2; }
double magnitude(const Interval& range) { return std::max(std::abs(range.low), std::abs(range.high)); }

/// Widens each range to hold its values both as they are and rounded to this type.
void allow_rounding(std::vector<Interval>& ranges, DType type) {
  const double relative = type == DType::bf16 ? 0x1p-8 : type == DType::f16 ? 0x1p-11 : 0x1p-24;
  const double least = type == DType::f16 ? 0x1p-25 : 0x1p-126;
  for (Interval& range : ranges) {
    const double error = relative * magnitude(range) + least;
    range = {range.low - error, range.high + error};
  }
}

/// Replaces the ranges of one block with what they may stand for in e4m3.
void quantize_block(std::span<Interval> block) {
  const std::vector<double>& codes = magnitudes_of(DType::e4m3);
  Interval largest{QuantizeOptions{}.eps, QuantizeOptions{}.eps};
  for (const Interval& range : block) {
    largest = {std::max({largest.low, range.low, -range.high}), std::max(largest.high, magnitude(range))};
  }
  const std::array scales{largest.low / codes.back() * (1 - 4 * fp32_unit),
                          largest.high / codes.back() * (1 + 4 * fp32_unit)};
  const auto code = [&](double ratio) {
    return std::copysign(codes[nearest_code(codes, static_cast<float>(std::abs(ratio)))], ratio);
  };
  for (Interval& range : block) {
    const double low = std::min(code(range.low / scales[0]), code(range.low / scales[1]));
    const double high = std::max(code(range.high / scales[0]), code(range.high / scales[1]));
    range = {std::min(low * scales[0], low * scales[1]), std::max(high * scales[0], high * scales[1])};
  }
}

std::vector<Interval> hidden_of(const std::vector<Interval>& product, const LayerSpec& spec) {
  const auto function_of = [&](std::int64_t column) {
    return activated(spec.activation, middle(product[column]), radius(product[column]), fp32_unit);
  };
  std::vector<Interval> hidden(spec.inner);
  for (std::int64_t column = 0; column < spec.inner; ++column) {
    const std::int64_t gate = spec.interleaved ? 2 * column : column;
    hidden[column] = is_gated(spec.activation) ? gated_product(spec.activation, function_of(gate),
                                                               product[gate + (spec.interleaved ? 1 : spec.inner)])
                                               : function_of(column);
  }
  return hidden;
}

}  // namespace

std::vector<Interval> Experts::apply(std::int64_t expert, const std::vector<Interval>& input, bool exact) const {
  const double summing = exact ? 0 : sum_error(product_.spec, device());
  const std::int64_t outputs = product_.spec.n;
  std::vector<Interval> output(outputs, Interval{0, 0});
  const auto add = [&](const Interval& factor, const auto& weight_of) {
    const double value = middle(factor);
    const double error = radius(factor) + summing * magnitude(factor);
    for (std::int64_t column = 0; column < outputs; ++column) {
      const double weight = weight_of(column);
      output[column].low += weight * value - std::abs(weight) * error;
      output[column].high += weight * value + std::abs(weight) * error;
    }
  };
  for (std::int64_t row = 0; row < product_.spec.k; ++row) {
    add(input[row], [&](std::int64_t column) { return values_[(expert * product_.spec.k + row) * outputs + column]; });
  }
  if (product_.bias) add({1, 1}, [&](std::int64_t column) { return product_.bias->get({0, expert, column}); });
  return output;
}

std::vector<Interval> LayerCase::expert_output(std::int64_t expert, const std::vector<Interval>& token) const {
  std::vector<Interval> hidden = hidden_of(gate_up.apply(expert, token, spec.values == Values::exact), spec);
  allow_rounding(hidden, spec.x_type);
  for (std::int64_t first = 0; first < spec.inner && down.quantize_input(); first += fp8_block) {
    quantize_block(std::span(hidden).subspan(first, std::min(fp8_block, spec.inner - first)));
  }
  std::vector<Interval> output = down.apply(expert, hidden, false);
  allow_rounding(output, spec.x_type);
  return output;
}

std::vector<Interval> LayerCase::expected(std::int64_t token) const {
  std::vector<double> values(spec.width);
  for (std::int64_t column = 0; column < spec.width; ++column) values[column] = x.get({0, token, column});
  if (gate_up.quantize_input()) round_to_e4m3(values, spec.width, {1, fp8_block});
  std::vector<Interval> input(values.size());
  std::ranges::transform(values, input.begin(), [](double value) { return Interval{value, value}; });

  std::vector<Interval> sums(spec.width, Interval{0, 0});
  for (Index slot{.row = token}; slot.column < spec.k; ++slot.column) {
    if (expert_of(slot) < 0) continue;
    const std::vector<Interval> terms = expert_output(expert_of(slot), input);
    const double weight = weights.get(slot);
    for (std::int64_t column = 0; column < spec.width; ++column) {
      const Interval& term = terms[column];
      const double error =
          std::abs(weight) * (radius(term) + static_cast<double>(spec.k) * fp32_unit * magnitude(term));
      sums[column].low += weight * middle(term) - error;
      sums[column].high += weight * middle(term) + error;
    }
  }
  return sums;
}

testing::AssertionResult LayerCase::check() {
  std::vector<std::vector<Interval>> right(spec.tokens);
  for (std::int64_t token = 0; token < spec.tokens; ++token) right[token] = expected(token);
  testing::AssertionResult result = holds_within(y, [&](Index at) { return right[at.row][at.column]; });
  if (!result) result << "\nin " << spec;
  return result;
}

}  // namespace estoc::test

#include "support/activations.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace estoc::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double clamp_limit = 7;

double exactly_activated(Activation activation, double x) {
  if (activation == Activation::none || std::isnan(x) || x == infinity) return x;
  if (x == -infinity) return 0;
  switch (activation) {
    case Activation::geglu:
    case Activation::gelu: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::geglu_tanh:
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::swiglu:
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::clamped_swiglu: return x / (1 + std::exp(-1.702 * x));
    default: return x > 0 ? x : 0;
  }
}

}  // namespace

Interval activated(Activation activation, double x, double error, double unit) {
  if (activation == Activation::clamped_swiglu && x > clamp_limit) {
    error = std::isinf(x) ? 0 : std::max(error - (x - clamp_limit), 0.0);
    x = clamp_limit;
  }
  const double value = exactly_activated(activation, x);
  if (!std::isfinite(x)) return {value, value};
  // No smooth activation is steeper than 1.13, and each is x times a gate of at most 1 that takes a few operations.
  if (activation > Activation::relu) error = 1.13 * error + 16 * unit * std::abs(x);
  return {value - error, value + error};
}

Interval product_of(const Interval& left, const Interval& right) {
  const auto zero_by_infinity = [](const Interval& small, const Interval& large) {
    return small.low <= 0 && small.high >= 0 && std::isinf(large.low);
  };
  Interval range{std::nan(""), std::nan(""), zero_by_infinity(left, right) || zero_by_infinity(right, left)};
  for (const double corner :
       {left.low * right.low, left.low * right.high, left.high * right.low, left.high * right.high}) {
    range.low = std::fmin(range.low, static_cast<float>(corner));
    range.high = std::fmax(range.high, static_cast<float>(corner));
  }
  return range;
}

Interval gated_product(Activation activation, const Interval& gate, Interval up) {
  if (activation == Activation::clamped_swiglu) {
    for (double* end : {&up.low, &up.high}) *end = static_cast<float>(std::clamp(*end, -clamp_limit, clamp_limit) + 1);
  }
  return product_of(gate, up);
}

}  // namespace estoc::test

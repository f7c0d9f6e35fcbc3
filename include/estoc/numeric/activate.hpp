#pragma once

#include <cmath>

#include <estoc/activation.hpp>
#include <estoc/config.hpp>

namespace estoc {
namespace detail {

template <class Real>
ESTOC_HOST_DEVICE Real sigmoid(Real x) {
#if defined(__CUDA_ARCH__)
  // An exact division is a subroutine call, too slow for an epilogue. This one is within 2 ulps.
  if constexpr (sizeof(Real) == sizeof(float)) return __fdividef(1, 1 + expf(-x));
#endif
  return 1 / (1 + std::exp(-x));
}

}  // namespace detail

/// The activation functions, in float or double. Each gives zero at minus infinity, where `x * gate` would be NaN.
template <class Real>
ESTOC_HOST_DEVICE Real activate(Activation activation, Real x) {
  const auto gated = [x](Real gate) { return gate == 0 ? -Real(0) : x * gate; };
  switch (activation) {
    case Activation::relu: return x < 0 ? Real(0) : x;
    // erfc keeps its relative accuracy for negative x, where 1 + erf cancels.
    case Activation::gelu: return gated(std::erfc(x * Real(-0.70710678118654752)) / 2);
    // (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
    case Activation::gelu_tanh:
      return gated(detail::sigmoid(Real(1.5957691216057308) * (x + Real(0.044715) * x * x * x)));
    case Activation::silu: return gated(detail::sigmoid(x));
    default: return x;
  }
}

}  // namespace estoc

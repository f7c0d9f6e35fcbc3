#pragma once

#include <cmath>
#include <type_traits>

#include <estoc/activation.hpp>
#include <estoc/arch/math.hpp>
#include <estoc/config.hpp>

namespace estoc {
namespace detail {

using arch::max_or_nan;

/// `x / (1 + exp(-u))`, where u is far below zero whenever x is.
template <class Real>
ESTOC_HOST_DEVICE Real times_sigmoid(Real x, Real u) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<Real, float>) {
    return max_or_nan(x, -128) * arch::approximate_reciprocal(1 + arch::approximate_exp2(u * -1.44269504F));
  }
#endif
  const Real gate = 1 / (1 + std::exp(-u));
  return gate == 0 ? -Real(0) : x * gate;
}

template <class Real>
ESTOC_HOST_DEVICE Real gelu(Real x) {
#if defined(__CUDA_ARCH__)
  // An epilogue has time for a dozen instructions, and erfc takes forty. This is max(x, 0) less |x| times the normal
  // distribution's tail, whose logarithm is a minimax polynomial. The tail is right to 2^-22, and is 0 at 16.
  if constexpr (std::is_same_v<Real, float>) {
    const float t = arch::min_or_nan(fabsf(x), 16);
    const float high = fmaf(fmaf(fmaf(2.50696085e-5F, t, -6.92794158e-4F), t, 7.82182813e-3F), t, -5.30175753e-2F);
    const float exponent = fmaf(fmaf(fmaf(high, t, -0.459048271F), t, -1.15112078F), t, -1);
    return fmaf(-t, arch::approximate_exp2(exponent), fmaxf(x, 0));
  }
#endif
  // erfc keeps its relative accuracy for negative x, where 1 + erf cancels.
  const Real gate = std::erfc(x * Real(-0.70710678118654752)) / 2;
  return gate == 0 ? -Real(0) : x * gate;
}

}  // namespace detail

/// The activation functions of one element, in float or double. Each gives zero at minus infinity, where `x * gate`
/// would be NaN. A gated one leaves x as it is.
template <class Real>
ESTOC_HOST_DEVICE Real activate(Activation activation, Real x) {
  switch (activation) {
    case Activation::relu: return x < 0 ? Real(0) : x;
    case Activation::gelu: return detail::gelu(x);
    // (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
    case Activation::gelu_tanh:
      return detail::times_sigmoid(x, x * (Real(1.5957691216057308) + Real(1.5957691216057308 * 0.044715) * x * x));
    case Activation::silu: return detail::times_sigmoid(x, x);
    default: return x;
  }
}

/// The gated activations, of a gate and the element that it multiplies.
template <class Real>
ESTOC_HOST_DEVICE Real activate(Activation activation, Real gate, Real up) {
  switch (activation) {
    case Activation::geglu: return activate(Activation::gelu, gate) * up;
    case Activation::geglu_tanh: return activate(Activation::gelu_tanh, gate) * up;
    case Activation::clamped_swiglu: {
      constexpr Real limit = 7;
      const Real low_gate = gate > limit ? limit : gate;
      const Real clamped_up = up > limit ? limit : up < -limit ? -limit : up;
      return detail::times_sigmoid(low_gate, Real(1.702) * low_gate) * (clamped_up + 1);
    }
    default: return activate(Activation::silu, gate) * up;
  }
}

}  // namespace estoc

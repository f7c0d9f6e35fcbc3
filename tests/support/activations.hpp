// The textbook forms of the activations, so that the library's own are checked too.
#pragma once

#include "support/array.hpp"

namespace estoc::test {

inline constexpr std::array gates{Activation::swiglu, Activation::geglu, Activation::geglu_tanh,
                                  Activation::clamped_swiglu};

/// The right results for `x`, which is known to within `error`, in arithmetic whose relative error is `unit`.
/// Of a gated activation, they are those of the function that it applies to its gate.
Interval activated(Activation activation, double x, double error, double unit);

/// The right results for one value of each range multiplied in FP32.
Interval product_of(const Interval& left, const Interval& right);

/// The right results of a gated activation, from those of its gate's function and of what that multiplies.
Interval gated_product(Activation activation, const Interval& gate, Interval up);

}  // namespace estoc::test

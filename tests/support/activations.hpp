// The textbook forms of the activations, so that the library's own are checked too.
#pragma once

#include "support/array.hpp"

namespace estoc::test {

/// The right results for `x`, which is known to within `error`, in arithmetic whose relative error is `unit`.
Interval activated(Activation activation, double x, double error, double unit);

/// The right results for one value of each range multiplied in FP32.
Interval product_of(const Interval& left, const Interval& right);

}  // namespace estoc::test

// Turning the axes of a call into as few as describe it, in the order of their strides.
#pragma once

#include "ops/reduce/problem.hpp"

namespace estoc::detail {

/// Fills in `kept` and `reduced` from the axes as the caller gave them, and moves `x` to the lowest address.
/// Only the axes and ranks of the two lists are read.
void arrange_axes(ReduceProblem& problem);

}  // namespace estoc::detail

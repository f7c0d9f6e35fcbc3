#pragma once

#include <estoc/reduce.hpp>

#include "ops/reduce/problem.hpp"

namespace estoc::detail {

/// Throws if any rule of `reduce` is broken.
ReduceProblem checked_reduce(const View& x, Reduction reduction, const View& out, const ReduceOptions& options);

}  // namespace estoc::detail

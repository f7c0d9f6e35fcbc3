#pragma once

#include <estoc/detail/reduce_problem.hpp>
#include <estoc/reduce.hpp>

namespace estoc::detail {

/// Throws if any rule of `reduce` is broken.
ReduceProblem checked_reduce(const View& x, Reduction reduction, const View& out, const ReduceOptions& options);

}  // namespace estoc::detail

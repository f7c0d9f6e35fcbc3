#pragma once

#include <estoc/detail/reduce_problem.hpp>

#include "cpu/reduce/routines.hpp"

namespace estoc::detail::cpu {

/// The result's bits depend neither on the number of threads nor on the routines.
void reduce(const ReduceProblem& problem, const ReduceRoutines& routines);

}  // namespace estoc::detail::cpu

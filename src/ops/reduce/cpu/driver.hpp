#pragma once

#include "ops/reduce/cpu/routines.hpp"
#include "ops/reduce/problem.hpp"

namespace estoc::detail::cpu {

/// The result's bits depend neither on the number of threads nor on the routines.
void reduce(const ReduceProblem& problem, const ReduceRoutines& routines);

}  // namespace estoc::detail::cpu

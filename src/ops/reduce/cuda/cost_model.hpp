// What the GPU's reduction kernels take, roughly: the slower of the memory and of their busiest SM.
#pragma once

#include "ops/reduce/cuda/plan.hpp"

namespace estoc::detail {

double estimated_microseconds(const ReduceProblem& problem, const ReducePlan& plan);
double estimated_microseconds(const ReduceProblem& problem, const DirectReducePlan& plan);

}  // namespace estoc::detail

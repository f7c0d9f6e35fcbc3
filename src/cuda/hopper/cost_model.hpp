#pragma once

#include "cuda/hopper/division.hpp"

namespace estoc::detail {

/// How long the kernel takes, back to back with others, with its operands in memory and not in L2.
double estimate_microseconds(const GemmProblem& problem, const HopperGemmConfig& config, int stages,
                             const WorkDivision& work, const GpuInfo& gpu);

}  // namespace estoc::detail

#pragma once

#include "cuda/hopper/division.hpp"

namespace estoc::detail {

/// How long the kernel takes, back to back with others, with its operands in memory and not in L2.
double estimate_microseconds(const GemmProblem& problem, const HopperGemmConfig& config, int stages,
                             const WorkDivision& work, const GpuInfo& gpu);

/// The same for a kernel that only moves this many bytes.
double streaming_microseconds(double bytes, const GpuInfo& gpu);

}  // namespace estoc::detail

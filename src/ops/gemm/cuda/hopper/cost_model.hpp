#pragma once

#include "ops/gemm/cuda/hopper/division.hpp"
#include "ops/gemm/cuda/pricing.hpp"

namespace estoc::detail {

/// The time of one schedule of a Hopper kernel. The problem is dense, and in the kernel's terms.
double estimate_microseconds(const GemmProblem& problem, const HopperInstance& instance, const WorkDivision& work,
                             const Pricing& pricing);

}  // namespace estoc::detail

// From a problem to the arguments of a Hopper GEMM kernel.
#pragma once

#include <estoc/kernel/hopper_instance.hpp>

#include "cuda/hopper/division.hpp"
#include "cuda/kernel_problem.hpp"

namespace estoc::detail {

/// The problem is in the kernel's terms, and needs no copies.
HopperGemmParams make_params(const KernelProblem& problem, const HopperInstance& instance, const WorkDivision& work,
                             const GpuInfo& gpu);

}  // namespace estoc::detail

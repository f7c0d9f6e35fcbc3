#pragma once

#include "ops/gemm/cuda/hopper/cost_coefficients.hpp"
#include "ops/gemm/cuda/hopper/division.hpp"

namespace estoc::detail {

/// One schedule of one kernel, on one problem and one GPU.
struct CostInputs {
  GemmProblem problem;  // Dense, and in the kernel's terms.
  HopperGemmConfig config;
  int stages = 0;
  WorkDivision work;
  const GpuInfo* gpu = nullptr;
  double copy_microseconds = 0;  // For operands that must be repacked first.
};

/// How long the call takes, back to back with others, with its operands in memory and not in L2.
double estimate_microseconds(const CostInputs& inputs, const CostCoefficients& coefficients = {});

}  // namespace estoc::detail

// From a problem to the arguments of a Hopper GEMM kernel. Problems here are in the kernel's terms.
#pragma once

#include <estoc/tile/tensor_map.hpp>

#include "cuda/hopper/division.hpp"
#include "cuda/hopper/instance.hpp"

namespace estoc::detail {

/// One operand of the product, as `extent` by K.
struct Factor {
  ScaledMatrix matrix;
  std::int64_t extent = 0;
  std::int64_t depth = 0;
  std::int64_t batches = 1;
  arch::Major major = arch::Major::k;  // The order in which the kernel reads it.

  /// Whether TMA can read it where it is.
  [[nodiscard]] bool readable() const;
  [[nodiscard]] TmaSource source() const;
};

Factor factor_a(const GemmProblem& problem, const HopperGemmConfig& config);
Factor factor_b(const GemmProblem& problem, const HopperGemmConfig& config);

/// Both factors must be readable.
HopperGemmParams make_params(const GemmProblem& problem, const HopperInstance& instance, const WorkDivision& work,
                             const GpuInfo& gpu);

}  // namespace estoc::detail

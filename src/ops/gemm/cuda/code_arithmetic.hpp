// The types in which a GPU multiplies a problem that has codes. Both functions take it as the caller gave it.
#pragma once

#include "ops/gemm/cuda/kernel_problem.hpp"

namespace estoc::detail {

Arithmetic arithmetic_of_codes(const KernelProblem& problem);

/// Whether a kernel for Hopper can widen B for this A.
bool is_prepacked_for_wgmma(const KernelProblem& problem);

}  // namespace estoc::detail

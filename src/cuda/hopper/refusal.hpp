#pragma once

#include <string>

#include <estoc/kernel/hopper_gemm_config.hpp>

#include "cuda/kernel_problem.hpp"

namespace estoc::detail {

inline Arithmetic arithmetic_of(const HopperGemmConfig& config) { return {config.a, config.b, config.a == DType::f32}; }

/// Why a Hopper kernel cannot serve a problem that is in its terms; empty if it can.
std::string hopper_refusal(const KernelProblem& problem, const HopperGemmConfig& config);

}  // namespace estoc::detail

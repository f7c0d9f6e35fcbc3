// How a Hopper GEMM kernel finds what goes with its operands: FP8's scales, a prepacked weight's groups, or the
// metadata of a sparse one.
#pragma once

#include <estoc/kernel/gemm/hopper/config.hpp>

#include "ops/gemm/cuda/operands.hpp"

namespace estoc::detail {

/// Fills that part of `params`. The operands are in the kernel's terms.
void map_scales(const GemmOperand& a, const GemmOperand& b, const HopperInstance& instance, HopperGemmParams& params);

}  // namespace estoc::detail

// The arguments that all the tuned GEMM kernels share.
#pragma once

#include <estoc/kernel/common/params.hpp>

#include "ops/gemm/cuda/operands.hpp"

namespace estoc::detail {

/// The kernel counts K in steps of `depth`, over each of which the scales are uniform.
ScaleSource scale_source(const GemmOperand& operand, int depth);

StridedOperand strided_operand(const GemmOperand& operand);

EpilogueMatrix epilogue_matrix(const KernelProblem& problem, const Matrix& matrix, std::int64_t columns);

EpilogueParams epilogue_of(const KernelProblem& problem);

GroupGrid group_grid(const KernelProblem& problem, int tile_m, int tile_n, std::int64_t band);

}  // namespace estoc::detail

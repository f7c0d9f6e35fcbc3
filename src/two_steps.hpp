// Any kernel can serve a problem that `mixes_columns`: it writes the FP32 result to scratch memory, and a quantiser
// finishes that into D.
#pragma once

#include <cstddef>

#include "problem.hpp"

namespace estoc::detail {

/// The size of the FP32 result, as a multiple of `workspace_alignment`.
std::size_t unfinished_bytes(const GemmProblem& problem);

GemmProblem first_step(const GemmProblem& problem, void* unfinished);
QuantizeProblem second_step(const GemmProblem& problem, void* unfinished);

double second_step_microseconds(const GemmProblem& problem);

}  // namespace estoc::detail

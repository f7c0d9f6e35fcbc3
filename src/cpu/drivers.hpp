// The loops and threads around a vector unit's routines.
#pragma once

#include <string>

#include "cpu/routines.hpp"

namespace estoc::detail::cpu {

void packed_gemm(const GemmProblem& problem, const Routines& routines);

/// Why `few_rows_gemm` cannot serve a problem that `packed_gemm` can; empty if it can.
std::string few_rows_refusal(const GemmProblem& problem, const Routines& routines);
void few_rows_gemm(const GemmProblem& problem, const Routines& routines);

void quantize(const QuantizeProblem& problem, const Routines& routines);

}  // namespace estoc::detail::cpu

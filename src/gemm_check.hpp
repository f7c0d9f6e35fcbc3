#pragma once

#include <estoc/gemm.hpp>

#include "problem.hpp"

namespace estoc::detail {

/// Throws unless the arguments make a valid problem.
GemmProblem checked_gemm(Operand a, Operand b, Operand d, const GemmOptions& options);

}  // namespace estoc::detail

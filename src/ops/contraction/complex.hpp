// A complex product as a real one of the same memory.
//
// The two parts of an element are one more axis, of extent 2 and stride 1. If only one operand is complex, that axis
// joins its M or N, and nothing is copied. If both are, one operand's parts join K, and the other operand is expanded:
// each of its elements x + iy becomes the matrix [[x, y], [-y, x]], whose rows join K and whose columns are D's parts.
// So [M, K] by [K, N] is one real GEMM of [M, 2K] by [2K, 2N], with the four multiplications that each term needs.
#pragma once

#include "ops/contraction/contraction.hpp"

namespace estoc::detail {

/// The real contractions that give the same result: one, or else one for each operand that may be expanded. With an
/// expanded operand, the last two axes are the rows and the columns of its 2x2 matrices.
std::vector<Contraction> real_forms(const Contraction& contraction);

}  // namespace estoc::detail

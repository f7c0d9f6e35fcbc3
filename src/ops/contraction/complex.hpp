// A complex product as one real GEMM, with the four multiplications that each term needs.
//
// The two parts of an element are one more axis, of extent 2 and stride 1. If only one operand is complex, that axis
// joins its M or N, and nothing is copied. If both are, one array is expanded in scratch memory, with a real 2x2 matrix
// for each element, and the other two are read or written where they lie.
//
//   B   x + iy becomes [[x, y], [-y, x]]. A's parts join K and D's join N: [M, 2K] by [2K, 2N].
//   A   likewise, with B's parts in K and D's in M.
//   D   A's parts join M and B's join N: [2M, K] by [K, 2N]. Each [[p, q], [r, s]] then gives (p - s) + i(q + r).
#pragma once

#include "ops/contraction/contraction.hpp"

namespace estoc::detail {

/// The real contractions that give the same result: one, or else one for each array that may be expanded. With an
/// expanded array, the last two axes are the rows and the columns of its 2x2 matrices.
std::vector<Contraction> real_forms(const Contraction& contraction);

}  // namespace estoc::detail

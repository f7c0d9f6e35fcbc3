// Widens and finishes a region of several batches at once. Starting a line costs as much as tens of elements, so rows
// and batches that follow one another in memory are taken as one line.
#pragma once

#include <cstdint>

#include "ops/gemm/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// A region, in its own batch and in those that follow.
struct Box {
  Region region;
  std::int64_t batches = 1;
};

/// The box where it lies, if it already holds such numbers. Otherwise it is a widened copy in `scratch`, with its axes
/// in the same order, for which `scratch` needs a tile's width to spare.
template <class Real>
Numbers<Real> as_numbers(const Matrix& matrix, const Box& box, const GemmRoutines<Real>& routines, Real* scratch);

/// Writes a box of D, given A @ B there in row-major order with no gaps.
template <class Real>
void finish_box(const GemmProblem& problem, const Box& box, const GemmRoutines<Real>& routines, const Real* sums);

}  // namespace estoc::detail::cpu

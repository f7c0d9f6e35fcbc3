// A small D has too few rectangles for the threads, so a long K is cut into slices, whose products are then added in
// order. The slices depend on the problem alone, so the bits are the same for any number of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/gemm/problem.hpp"

namespace estoc::detail::cpu {

/// The memory for a dense problem's partial products; 0 if it is not to be split.
std::size_t split_k_bytes(const GemmProblem& problem);

/// The problems that write the partial products.
std::vector<GemmProblem> slices_of(const GemmProblem& problem, void* partials);

/// The problems that add them up, as a row of ones times a stack of rows, and apply the epilogue.
std::vector<GemmProblem> sums_of_slices(const GemmProblem& problem, void* partials);

}  // namespace estoc::detail::cpu

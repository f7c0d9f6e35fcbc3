// What a problem's sums are kept in: FP64 if it `has_f64`, and else FP32.
//
// That serves integers too, because FP32 adds whole numbers exactly up to 2^24. They are summed in slabs too shallow to
// pass that, and each slab is added to D modulo 2^32.
#pragma once

#include <cstdint>

#include "ops/gemm/problem.hpp"

namespace estoc::detail::cpu {

inline bool finishes_each_slab(const GemmProblem& problem) { return is_integer(problem.d.type); }

/// A power of two.
inline std::int64_t deepest_slab(const GemmProblem& problem) {
  if (!finishes_each_slab(problem)) return std::int64_t{1} << 62;
  const auto largest = [](const ScaledMatrix& operand) { return operand.values.type == DType::s8 ? 128 : 256; };
  return (1 << 24) / (largest(problem.a) * largest(problem.b));
}

/// The epilogue to apply after the slab of `depth` at `k`.
inline GemmProblem epilogue_of_slab(GemmProblem problem, std::int64_t k, std::int64_t depth) {
  if (k + depth < problem.k) problem.activation = Activation::none;
  if (k > 0 && finishes_each_slab(problem)) {
    problem.c = problem.d;
    problem.beta = 1;
    problem.bias = {};
  }
  return problem;
}

}  // namespace estoc::detail::cpu

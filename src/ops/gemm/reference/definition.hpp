// What a GEMM means, element by element. The host's and the device's references are loops around these.
#pragma once

#include <cmath>
#include <cstdint>

#include <estoc/detail/scaled_element.hpp>
#include <estoc/numeric/activate.hpp>

#include "ops/gemm/problem.hpp"

namespace estoc::detail {

/// The part of K that a batch sums over.
ESTOC_HOST_DEVICE Range depth_of(const GemmProblem& problem, std::int64_t batch) {
  if (!problem.grouping.along_k()) return {0, problem.k};
  std::int64_t earlier_end = 0;
  for (std::int64_t group = 0; group < batch; ++group) earlier_end = max(earlier_end, problem.grouping[group]);
  return problem.depth_between(earlier_end, problem.grouping[batch]);
}

/// Unsigned arithmetic wraps, so all of it is modulo 2^32.
template <class Terms>
ESTOC_HOST_DEVICE void finish_integer(const Terms& problem, std::int64_t batch, std::int64_t row, std::int64_t column,
                                      std::uint32_t product) {
  const auto wrapped = [](double whole) { return static_cast<std::uint32_t>(static_cast<std::int32_t>(whole)); };
  std::uint32_t value = wrapped(problem.alpha) * product;
  if (problem.c.present()) value += wrapped(problem.beta) * problem.c.template at<std::uint32_t>(batch, row, column);
  if (problem.bias.present()) value += problem.bias.template at<std::uint32_t>(batch, row, column);
  const auto result = static_cast<std::int32_t>(value);
  problem.d.template at<std::int32_t>(batch, row, column) =
      problem.activation == Activation::relu ? max(result, 0) : result;
}

/// Writes an element of D, given that element of A @ B. `Terms` has the members of `GemmProblem` that this reads.
template <class Terms>
ESTOC_HOST_DEVICE void finish_element(const Terms& problem, std::int64_t batch, std::int64_t row, std::int64_t column,
                                      double product) {
  if (problem.d.type == DType::s32) {
    // FP64 holds a sum of 2^37 products of bytes exactly.
    return finish_integer(problem, batch, row, column, static_cast<std::uint32_t>(static_cast<std::int64_t>(product)));
  }
  double value = problem.alpha * product;
  if (problem.c.present()) value += problem.beta * load<double>(problem.c, batch, row, column);
  if (problem.bias.present()) value += load<double>(problem.bias, batch, row, column);
  store(problem.d, batch, row, column, activate(problem.activation, value));
}

}  // namespace estoc::detail

#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <estoc/kernel/gemm/hopper/custom_entry.hpp>

#include "ops/gemm/problem.hpp"

namespace estoc::detail {

inline constexpr std::string_view custom_gemm_name = "custom_gemm";

struct CheckedExtra {
  Matrix matrix;           // With a stride of 0 along each axis of the product that it lacks.
  bool per_batch = false;  // A vector or a scalar has an axis for the batches.
};

/// A call of `custom_gemm` that has passed its checks. Without a D, the product's has only a type.
struct CustomProblem {
  const CustomCall& call;
  GemmProblem product;
  std::vector<CheckedExtra> extras;
};

CustomProblem checked_custom_gemm(const CustomCall& call, std::span<const ExtraKind> kinds);

}  // namespace estoc::detail

// Cases that multiply: plain, batched and grouped products, and lists of them.
#pragma once

#include <string>
#include <vector>

#include "bench/cases.hpp"
#include "bench/gemm_shape.hpp"

namespace estoc::cli {

/// Another problem, which estoc runs in the same trial as a yardstick.
struct Baseline {
  std::string provider;
  GemmShape shape;
};

/// What a case is timed beside, other than its peer and the variants that its shape implies.
struct Yardsticks {
  std::vector<Baseline> baselines{};
  bool sm80 = false;  // The cheapest kernel that needs nothing newer than sm_80.
};

Case gemm_case(const GemmShape& shape, const Yardsticks& yardsticks = {});

/// One `gemm_list` of plain products, beside a call for each.
Case list_case(const std::vector<GemmShape>& shapes);

}  // namespace estoc::cli

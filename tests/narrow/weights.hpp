// Weights whose every number a test sets for itself.
#pragma once

#include "support/gemm_case.hpp"

namespace estoc::test {

/// A product of `m` rows by such a weight, into f32. All its inputs are to be replaced.
inline GemmCase product_with(const Factors& factors, std::int64_t m, std::int64_t n, std::int64_t k) {
  return GemmCase({.m = m, .n = n, .k = k, .factors = factors, .d_type = DType::f32});
}

/// Runs every kernel that serves the problem, on the weight as it is and then prepacked, and calls `check` after each.
template <class Check>
void for_every_kernel(GemmCase& problem, Check check) {
  for (const bool packs : {false, true}) {
    if (packs) problem.b.prepack(problem.a.values.type());
    for (const std::string& kernel : problem.schedules()) {
      if (kernel.find("/s") != std::string::npos || kernel.ends_with("/folded")) continue;
      SCOPED_TRACE(kernel + (packs ? ", prepacked" : ""));
      problem.reset_output();
      problem.call(problem.options(kernel));
      check(packs);
    }
  }
}

inline void expect_every_kernel_gives(GemmCase& problem, double expected) {
  for_every_kernel(problem, [&](bool /*packs*/) { EXPECT_TRUE(holds(problem.d, expected)); });
}

}  // namespace estoc::test

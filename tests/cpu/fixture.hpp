#pragma once

#include <omp.h>

#include <string>
#include <vector>

#include "support/gemm_case.hpp"

namespace estoc::test {

/// Lets calls start more threads than the machine has cores.
class Cpu : public testing::Test {
 protected:
  void SetUp() override { omp_set_num_threads(16); }
  void TearDown() override { omp_set_num_threads(usual_threads_); }

 private:
  int usual_threads_ = cpu_info().threads;
};

/// Those that can run, but for the reference.
inline std::vector<std::string> tuned_names(const std::vector<GemmCandidate>& candidates) {
  std::vector<std::string> names;
  for (const GemmCandidate& candidate : candidates) {
    if (candidate.refusal.empty() && !is_reference(candidate.name)) names.push_back(candidate.name);
  }
  EXPECT_FALSE(names.empty());
  return names;
}

/// Whether every dequantiser writes the reference's bits to `out`. The portable one must be among them.
inline testing::AssertionResult dequantisers_agree(const Scaled& x, Array& out) {
  const auto bits_from = [&](const std::string& kernel) {
    out.poison();
    dequantize(x, out.view(), {.kernel = kernel});
    out.download();
    return out.bytes();
  };
  const auto expected = bits_from("reference_dequantize_cpu");
  for (const Candidate& candidate : dequantize_candidates(x, out.view())) {
    if (!candidate.refusal.empty() && candidate.name != "cpu_dequantize_portable") continue;
    if (bits_from(candidate.name) != expected) return testing::AssertionFailure() << candidate.name << " differs";
  }
  return testing::AssertionSuccess();
}

}  // namespace estoc::test

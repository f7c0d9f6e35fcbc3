// Chooses among the manifest's offers.
#pragma once

#include <string_view>
#include <vector>

#include <estoc/gemm.hpp>

#include "manifest.hpp"

namespace estoc::detail {

struct Choice {
  const GemmKernel* kernel = nullptr;
  Offer offer;
  bool then_finish = false;  // The kernel takes only the first of two_steps.hpp's steps. The offer is for both.

  [[nodiscard]] GemmCandidate describe() const;
};

/// What is left of the caller's workspace once its start is aligned.
std::size_t usable_workspace(const GemmOptions& options);

/// As `gemm_candidates` documents.
std::vector<GemmCandidate> candidates(const GemmProblem& problem, const GemmOptions& options);

/// The choice that `options.kernel` names, or the tuning table's, or the cheapest. The problem must not be empty.
/// `call` starts any error.
Choice plan(std::string_view call, const GemmProblem& problem, const GemmOptions& options);

/// The best of those that need no more scratch memory than the references do.
Choice frugal_plan(std::string_view call, const GemmProblem& problem, const GemmOptions& options);

}  // namespace estoc::detail

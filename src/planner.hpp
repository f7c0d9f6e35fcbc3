// Chooses among the manifest's offers.
#pragma once

#include <vector>

#include <estoc/gemm.hpp>

#include "manifest.hpp"

namespace estoc::detail {

struct Choice {
  const GemmKernel* kernel = nullptr;
  Offer offer;

  [[nodiscard]] GemmCandidate describe() const;
};

/// As `gemm_candidates` documents.
std::vector<GemmCandidate> candidates(const GemmProblem& problem, const GemmOptions& options);

/// The choice that `options.kernel` names, or the tuning table's, or the cheapest. The problem must not be empty.
Choice plan(const GemmProblem& problem, const GemmOptions& options);

}  // namespace estoc::detail

#include "bench/sweep.hpp"

#include "bench_device/verifier.hpp"

namespace estoc::cli {

std::vector<Candidate> candidates_to_sweep(const std::vector<Candidate>& all, const ProviderOptions& asked) {
  std::vector<Candidate> swept;
  bool any_matches = false;
  for (const Candidate& candidate : all) {
    if (is_reference(candidate.name) || !asked.sweep(candidate.name)) continue;
    // Refusals come last. One is worth a row only as the reason why a sweep is empty.
    if (!candidate.refusal.empty() && any_matches) break;
    any_matches = true;
    if (asked.within == 0 || candidate.estimated_microseconds <= asked.within * all.front().estimated_microseconds) {
      swept.push_back(candidate);
    }
  }
  return swept;
}

Provider running(const Candidate& candidate, Provider provider) {
  provider.kernel = candidate.name;
  provider.estimated_microseconds = candidate.estimated_microseconds;
  provider.refusal = candidate.refusal;
  return provider;
}

}  // namespace estoc::cli

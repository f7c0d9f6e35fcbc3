// The operands of a benchmark's attention, and the check of its results.
#pragma once

#include <vector>

#include "bench/attention_verifier.hpp"
#include "bench/storage.hpp"

namespace estoc::cli {

/// Equal copies of normal queries, keys and values. For a backward pass, `o` and `lse` come from the library's forward
/// one, and that `o` is checked with the gradients.
class AttentionOperands {
 public:
  AttentionOperands(BenchDevice& device, const AttentionShape& shape, int threads = 0);

  [[nodiscard]] const Load& load() const { return load_; }
  [[nodiscard]] const AttentionArguments& operator[](int copy) const { return copies_[static_cast<std::size_t>(copy)]; }

  /// Makes `provider` poison what a call writes in the first copy, and check it.
  void judge(Provider& provider) const;

 private:
  Load load_;
  std::vector<AttentionArguments> copies_;
  std::vector<GuardedOutput> outputs_;  // Of the first copy, as are the verifiers.
  std::vector<AttentionVerifier> verifiers_;
};

}  // namespace estoc::cli

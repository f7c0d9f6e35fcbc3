// The operands of a benchmark's expert layer, and the check of its result.
#pragma once

#include <vector>

#include "bench/moe_shape.hpp"
#include "bench/moe_verifier.hpp"

namespace estoc::cli {

struct MoeCopy {
  View x;
  Input gate_up;
  Input down;
  View ids;
  View weights;
  GuardedOutput y;
};

/// Equal copies of normal tokens and experts. Each has a routing of its own, so that what one call leaves in scratch
/// memory tells nothing of the next one's experts.
class MoeOperands {
 public:
  /// Unless told otherwise, it makes enough copies that the weights which calls read come from memory.
  MoeOperands(BenchDevice& device, const MoeShape& shape, std::optional<int> copies = {});

  [[nodiscard]] const Load& load() const { return load_; }
  [[nodiscard]] const MoeCopy& operator[](int copy) const { return copies_[static_cast<std::size_t>(copy)]; }

  /// Makes `provider` poison the first copy's y, and check it.
  void judge(Provider& provider) const;

 private:
  Load load_;
  std::vector<MoeCopy> copies_;
  std::optional<MoeVerifier> verifier_;
};

}  // namespace estoc::cli

// Checks an expert layer on a sample of its tokens. Each expert's two products come from the FP64 reference of a plain
// `gemm`, and the rest is worked out on the host, so nothing is shared with the layer's own steps.
#pragma once

#include <vector>

#include "bench/moe_shape.hpp"

namespace estoc::cli {

/// A weight for each expert, before any `prepack` or `sparsify`, and the relative error that those may add.
struct ExpertWeights {
  Input source;
  double rounding = 0;
};

class MoeVerifier {
 public:
  static constexpr std::int64_t most_sampled = 64;

  /// `x` is packed. The sample is evenly spread, from the first token to the last.
  MoeVerifier(BenchDevice& device, const MoeShape& shape, const View& x, const ExpertWeights& gate_up,
              const ExpertWeights& down, const Routing& routing);

  /// The tokens that are not sampled must be finite.
  [[nodiscard]] Verdict check(const View& y) const;

 private:
  BenchDevice* device_;
  std::vector<std::int64_t> sample_;
  std::vector<Expectation> expected_;  // A row for each of the sample.
};

}  // namespace estoc::cli

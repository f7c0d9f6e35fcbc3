// Some kernels multiply a wider copy of a compressed weight. A large one is cut into panels, each of some output
// features of some of its matrices, so that the copy of one panel at a time is all that takes scratch memory.
#pragma once

#include <cstdint>

#include "ops/gemm/problem.hpp"

namespace estoc::detail {

/// Whether B is FP8 by wider activations. Every kernel that does not widen it in registers then needs a copy.
bool has_fp8_weight(const GemmProblem& problem);

/// The cut depends on neither the number of tokens nor that of threads, so it changes no promise about bits.
class Panels {
 public:
  /// A problem with neither a sparse operand nor an FP8 weight is one panel. So is each panel of another problem.
  explicit Panels(const GemmProblem& problem);

  [[nodiscard]] std::int64_t count() const { return features_.count * matrices_.count; }
  /// The product that writes one panel's part of D. The problem must have neither SwiGLU nor an FP8 output.
  [[nodiscard]] GemmProblem operator[](std::int64_t index) const;

  /// Whether there are several, and this much scratch memory would hold the copies of them all.
  [[nodiscard]] bool all_fit_in(std::size_t bytes) const {
    return count() > 1 && static_cast<double>(bytes) >= copy_bytes_;
  }

 private:
  /// An axis in pieces, of which only the last may be shorter.
  struct Cut {
    std::int64_t extent = 1;
    std::int64_t length = 1;
    std::int64_t count = 1;

    /// As few and as even as they can be, in multiples of `step`. None is longer than both `longest` and `step`.
    static Cut of(std::int64_t extent, double longest, std::int64_t step);
    [[nodiscard]] Range operator[](std::int64_t index) const {
      return {index * length, min((index + 1) * length, extent)};
    }
  };

  const GemmProblem& problem_;
  bool weight_is_a_ = false;  // Its features are then the rows of D.
  double copy_bytes_ = 0;
  Cut features_;
  Cut matrices_;
};

}  // namespace estoc::detail

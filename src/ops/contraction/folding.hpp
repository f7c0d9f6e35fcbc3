// Merges the axes of a real contraction into the four of a batched GEMM, given which arrays are copied.
#pragma once

#include "ops/contraction/contraction.hpp"

namespace estoc::detail {

/// Two axes of one role merge if, in every array, the outer one's stride is the inner one's times its extent. A copy
/// can be laid out so that they do. What is left beside the GEMM's K, M, N and batch is looped over.
struct Folding {
  /// Where an axis of the contraction went: its index counts `step` times in that of a folded axis.
  struct Place {
    int axis = -1;  // Negative if it is summed before the product, or has an extent of 1.
    std::int64_t step = 1;
  };

  static constexpr int k = 0;
  static constexpr int m = 1;
  static constexpr int n = 2;
  static constexpr int batch = 3;
  static constexpr int first_loop = 4;

  SlotSet copied;
  std::vector<ContractionAxis> axes;  // With the strides and,
  GemmProblem operands;               // in these, the types of the copies.
  std::vector<Place> places;
  std::array<double, 4> copy_bytes{};  // By slot.
  double microseconds = 0;             // Rough, and only for comparing foldings.

  [[nodiscard]] double scratch_bytes() const { return copy_bytes[0] + copy_bytes[1] + copy_bytes[2] + copy_bytes[3]; }
};

/// The quickest whose copies take at most `most_bytes` or, if there is none, the one whose copies take the least.
Folding best_folding(const Contraction& contraction, double most_bytes);

/// Whether `one` is to be preferred, by the same rule.
bool is_better(const Folding& one, const Folding& other, double most_bytes);

}  // namespace estoc::detail

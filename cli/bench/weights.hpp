// The B of a benchmark's GEMM, as it is before any call: plain, prepacked or compressed.
#pragma once

#include <vector>

#include "bench/gemm_shape.hpp"

namespace estoc::cli {

/// Standard normal values, [N, K], quantised or pruned as the shape says.
class Weights {
 public:
  Weights(BenchDevice& device, const GemmShape& shape, std::uint64_t seed);

  /// Of one copy, in the form that calls read.
  [[nodiscard]] std::size_t bytes() const;
  /// Calls read each from memory of its own.
  [[nodiscard]] std::vector<Input> copies(int count) const;
  /// The same values, in a form that a `Verifier` reads. They do not pass through `prepack` or `sparsify`, so that a
  /// fault in those is caught too.
  [[nodiscard]] Input values() const;
  /// As they were before either of those.
  [[nodiscard]] const Input& source() const { return source_; }
  /// The largest relative error of an element of `copy`.
  [[nodiscard]] double rounding(Operand copy) const;

 private:
  [[nodiscard]] Prepacked prepared() const;

  BenchDevice* device_;
  GemmShape shape_;
  Input source_;
};

/// The largest relative error of a weight of this shape, once it is prepacked in Hopper's layout.
double rounding_on_hopper(const GemmShape& shape);

}  // namespace estoc::cli

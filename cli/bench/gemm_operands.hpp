// The operands of a benchmark's GEMM, laid out as a linear layer's are.
#pragma once

#include <string>
#include <vector>

#include <estoc/view.hpp>

#include "bench/trial.hpp"
#include "rig/input.hpp"

namespace estoc::cli {

struct GemmShape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  DType type = DType::f32;  // Of A and B. FP8 is block-scaled and gives bf16; any other type gives itself.

  [[nodiscard]] DType output_type() const { return is_fp8(type) ? DType::bf16 : type; }
  /// "MxNxK".
  [[nodiscard]] std::string name() const;
  /// Why it cannot be measured; empty if it can.
  [[nodiscard]] std::string objection() const;

  friend bool operator==(const GemmShape&, const GemmShape&) = default;
};

/// An output between two guard bands.
class GuardedOutput {
 public:
  GuardedOutput(Rig& rig, DType type, std::int64_t rows, std::int64_t columns);

  [[nodiscard]] const View& view() const { return view_; }
  /// Makes `provider` poison and check this output.
  void judge(Provider& provider, const Verifier& verifier) const;

 private:
  Rig* rig_;
  std::size_t bytes_;
  View view_;
};

/// K is contiguous in A and in B, and N in D. FP8 has scales per 1x128 of A, M-major, and per 128x128 of B, K-major;
/// both have a pitch that is a multiple of 4, as cuBLASLt needs.
struct GemmCopy {
  Input a;
  Input b;
  GuardedOutput d;
};

/// Equal copies of standard normal operands: on a GPU, enough of them that calls in turn find nothing in L2.
class GemmOperands {
 public:
  GemmOperands(Rig& rig, const GemmShape& shape);

  [[nodiscard]] const GemmShape& shape() const { return shape_; }
  [[nodiscard]] const GemmCopy& operator[](int copy) const { return copies_[static_cast<std::size_t>(copy)]; }
  [[nodiscard]] int copies() const { return static_cast<int>(copies_.size()); }
  [[nodiscard]] const Verifier& verifier() const { return verifier_; }

  /// What one call reads and writes.
  [[nodiscard]] double bytes() const;

 private:
  GemmShape shape_;
  std::vector<GemmCopy> copies_;
  Verifier verifier_;
};

}  // namespace estoc::cli

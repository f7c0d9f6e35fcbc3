// The operands of a benchmark's GEMM, and the check of its result.
#pragma once

#include <optional>
#include <vector>

#include <estoc/groups.hpp>

#include "bench/gemm_shape.hpp"
#include "bench_device/verifier.hpp"

namespace estoc::cli {

struct GemmCopy {
  Input a;
  Input b;
  GuardedOutput d;
};

/// Uploads the index vector that describes these groups. `rows` counts padding too.
Groups upload_groups(BenchDevice& device, const GroupSizes& groups, std::int64_t rows);

/// Equal copies of standard normal operands.
class GemmOperands {
 public:
  /// Unless told otherwise, it makes as many copies as the shape's load asks for.
  GemmOperands(BenchDevice& device, GemmShape shape, std::optional<int> copies = {});

  [[nodiscard]] const GemmShape& shape() const { return shape_; }
  [[nodiscard]] const Load& load() const { return load_; }
  [[nodiscard]] const GemmCopy& operator[](int copy) const { return copies_[static_cast<std::size_t>(copy)]; }
  [[nodiscard]] int copies() const { return static_cast<int>(copies_.size()); }
  [[nodiscard]] const std::optional<Groups>& groups() const { return groups_; }

  /// `settings`, with the epilogue and the arithmetic of this problem.
  [[nodiscard]] GemmOptions options(int copy, GemmOptions settings = {}) const;

  /// Each group is checked against a reference GEMM of its own, and rows in no group must still hold NaN.
  /// `staged_in` is as for `Verifier::check`.
  [[nodiscard]] Check check(std::optional<DType> staged_in = {}) const;
  /// Makes `provider` poison the first copy's D, or reset it to C, and check it.
  void judge(Provider& provider, std::optional<DType> staged_in = {}) const;

 private:
  BenchDevice* device_;
  GemmShape shape_;
  Load load_;
  std::vector<GemmCopy> copies_;
  std::optional<View> bias_;
  std::optional<Input> addend_;  // What D holds before a call that accumulates.
  std::optional<Groups> groups_;
  std::vector<std::optional<Verifier>> verifiers_;  // One, or one for each group that has an output.
};

}  // namespace estoc::cli

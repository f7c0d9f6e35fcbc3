// A call of `quantize` described by one value, filled with seeded inputs, and checked code by code.
#pragma once

#include <optional>
#include <string>

#include "support/gemm_case.hpp"

namespace estoc::test {

/// With the scales in the order that a GEMM likes.
FactorSpec in_blocks_of(std::int64_t rows, std::int64_t columns, DType type = DType::e4m3, const Storage& storage = {});

struct QuantizeSpec {
  Dims shape;  ///< Of the output.
  FactorSpec out = in_blocks_of(1, 128);
  QuantizeOptions options{};
  DType x_type = DType::bf16;
  Storage x_storage{};
  /// Magnitudes lie in the 30 powers of two below 2 to this, so that subnormal codes and zeros come up.
  int exponent = 6;
  int specials = 0;                   ///< How many NaNs and infinities to scatter over x.
  std::optional<GroupSpec> groups{};  ///< The rows that are in no group hold NaN.
  std::uint64_t seed = 1;
};

std::ostream& operator<<(std::ostream& out, const QuantizeSpec& spec);

class QuantizeCase {
 public:
  explicit QuantizeCase(const QuantizeSpec& description);

  /// Whether this entry of the manifest takes the problem.
  [[nodiscard]] bool suits(const std::string& entry) const;
  /// Through `quantize`, or else straight through an entry that it might not have chosen. Without swiglu, every bit is
  /// checked.
  [[nodiscard]] testing::AssertionResult run(const std::string& entry = {});

  QuantizeSpec spec;
  Array x;
  Factor out;

 private:
  [[nodiscard]] bool is_real(Index at) const { return !numbers_ || owners_[at.batch * x.rows() + at.row] >= 0; }
  [[nodiscard]] Interval expected(Index at) const;

  std::optional<GroupNumbers> numbers_;
  std::vector<std::int64_t> owners_;
};

}  // namespace estoc::test

// A GEMM described by one value, filled with seeded inputs, and checked element by element.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/array.hpp"

namespace estoc::test {

/// A block extent that covers any axis.
inline constexpr std::int64_t whole = std::int64_t{1} << 40;

struct Scaling {
  std::array<std::int64_t, 2> block;
  Storage storage{};
  std::array<std::int64_t, 2> origin{};
  bool shared = false;  ///< One matrix of scales serves every batch.
};

struct FactorSpec {
  DType type = DType::bf16;
  Storage storage{};
  std::optional<Scaling> scaling{};
  bool shared = false;  ///< It has no batch axis.
};

/// A and B, both K-major.
struct Factors {
  FactorSpec a{};
  FactorSpec b{.storage = by_columns};
};

Factors plain_factors(DType a, DType b);
/// 1x128 by 128x128, with A's scales M-major.
Factors blockwise_factors(DType a = DType::e4m3, DType b = DType::e4m3);

enum class Addend : std::uint8_t { none, separate, in_place };

enum class Values : std::uint8_t {
  /// Small integers and power-of-two scales. Every sum is exact, even in the 13 bits of an FP8 tensor core.
  exact,
  /// Every bit of the type is used.
  inexact,
};

struct GemmSpec {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Factors factors{};
  std::int64_t batches = 1;
  DType d_type = DType::bf16;
  Storage d_storage{};
  Addend c = Addend::none;
  Storage c_storage{};
  std::optional<DType> bias{};
  Storage bias_storage{};
  double alpha = 1;  ///< With exact values, alpha and beta must be short binary fractions.
  std::optional<double> beta{};
  Activation activation = Activation::none;
  int max_sms = 0;
  Values values = Values::exact;
  int specials = 0;  ///< How many NaNs and infinities to scatter over the inputs.
  std::uint64_t seed = 1;
};

std::ostream& operator<<(std::ostream& out, const GemmSpec& spec);

/// A matrix and, if its spec has them, its scales.
class Factor {
 public:
  Factor(const FactorSpec& spec, std::int64_t batches, std::int64_t rows, std::int64_t columns, Device where);

  [[nodiscard]] Operand operand() const { return scales ? Operand(on_device_) : Operand(on_device_.data); }
  [[nodiscard]] Operand host_operand() const { return scales ? Operand(on_host_) : Operand(on_host_.data); }

  Array values;
  std::optional<Array> scales;

 private:
  Scaled on_device_;
  Scaled on_host_;
};

class GemmCase {
 public:
  explicit GemmCase(const GemmSpec& description, Device where = device());

  /// The epilogue and limits of the spec.
  [[nodiscard]] GemmOptions options(std::string kernel = {}) const;
  [[nodiscard]] std::vector<GemmCandidate> candidates() const;
  /// The names of the candidates that can run, cheapest first: those of `entry`, or else all.
  [[nodiscard]] std::vector<std::string> schedules(const std::string& entry = {}) const;

  /// Poisons D, or fills it with C where that is in place.
  void reset_output();
  /// Compares D with the host's reference. Inputs may be changed until the first check.
  [[nodiscard]] testing::AssertionResult check();
  /// Resets, calls `gemm` and checks.
  [[nodiscard]] testing::AssertionResult run(const GemmOptions& given);
  [[nodiscard]] testing::AssertionResult run() { return run(options()); }

  GemmSpec spec;
  Factor a;
  Factor b;
  std::optional<Array> c;
  std::optional<Array> bias;
  Array d;

 private:
  [[nodiscard]] std::vector<double> reference_product(const Factor& left, const Factor& right) const;
  [[nodiscard]] std::vector<double> product_of_magnitudes() const;
  [[nodiscard]] Interval expected(Index index) const;

  std::vector<double> product_;
  std::vector<double> magnitudes_;  // Empty for exact values.
};

inline bool is_reference(const std::string& name) { return name.starts_with("reference_"); }

}  // namespace estoc::test

// A GEMM described by one value, filled with seeded inputs, and checked element by element.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "support/factor.hpp"
#include "support/groups.hpp"
#include "support/picked_rows.hpp"

namespace estoc::test {

/// A and B, both K-major.
struct Factors {
  FactorSpec a{};
  FactorSpec b{.storage = by_columns};
  Math math = Math::ieee;
  std::optional<std::array<std::int64_t, 2>> quantize_a{};

  /// Whether D is s32.
  [[nodiscard]] bool are_whole_numbers() const { return is_integer(a.type) && !a.scaling && !b.scaling; }
};

Factors plain_factors(DType a, DType b);
/// 1x128 by 128x128, with A's scales M-major.
Factors blockwise_factors(DType a = DType::e4m3, DType b = DType::e4m3);

/// Wide activations by a weight in groups along K, as a checkpoint has it. Unsigned codes get zero points.
Factors narrow_factors(DType a, DType codes, std::int64_t group, DType scales);
Factors prepacked(Factors factors);
Factors sparse_factors(DType type);

enum class Addend : std::uint8_t { none, separate, in_place };

enum class Values : std::uint8_t {
  /// Small integers and power-of-two scales. Every sum is exact, even in the 13 bits of an FP8 tensor core.
  exact,
  /// Every bit of the type is used. Integer factors are always like this, and here their C and bias are too.
  inexact,
};

struct GemmSpec {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Factors factors{};
  std::int64_t batches = 1;    ///< Or groups.
  DType d_type = DType::bf16;  ///< FP8 comes with 1x128 scales.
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
  std::optional<GroupSpec> groups{};  ///< The parts of A, B and their scales that are in no group hold NaN.
  bool bias_per_group = false;
  Storage d_scale_storage = by_columns;
  DType c_type = DType::bf16;  ///< If D is FP8.
  bool interleaved = false;
  std::optional<PickSpec> a_rows{};  ///< The rows of A that none picks, and the scales that only they use, hold NaN.
  std::optional<PickSpec> d_rows{};

  [[nodiscard]] bool grouped_by(GroupKind kind) const { return groups && groups->kind == kind; }
  [[nodiscard]] bool along_k() const { return grouped_by(GroupKind::k_ends); }
  [[nodiscard]] bool shares_rows() const { return grouped_by(GroupKind::ends) || grouped_by(GroupKind::group_ids); }
  /// Of ends along K.
  [[nodiscard]] int k_alignment() const { return is_fp8(factors.a.type) || is_fp8(factors.b.type) ? 128 : 1; }
};

/// `spec` with groups of these sizes, which set its M or K. `spare` more rows, or more of K, are in no group.
GemmSpec grouped(GemmSpec spec, GroupKind kind, std::vector<std::int32_t> sizes, std::int64_t spare = 0);

/// Changes what the types of the factors rule out, such as an activation on integers, to the nearest that they allow.
GemmSpec suited_to_types(GemmSpec spec);

std::ostream& operator<<(std::ostream& out, const GemmSpec& spec);

/// The error of a sum of inexact values, as a share of the sum of its terms' magnitudes.
double sum_error(const GemmSpec& spec, Device where);

class GemmCase {
 public:
  explicit GemmCase(const GemmSpec& description, Device where = device());

  [[nodiscard]] Operand output() const { return d_scales ? Operand(output_) : Operand(output_.data); }
  /// Null for a dense problem.
  [[nodiscard]] const Groups* groups() const { return numbers_ ? &numbers_->groups() : nullptr; }
  /// The epilogue and limits of the spec.
  [[nodiscard]] GemmOptions options(std::string kernel = {}) const;
  [[nodiscard]] std::vector<GemmCandidate> candidates(const GemmOptions& given) const;
  [[nodiscard]] std::vector<GemmCandidate> candidates() const { return candidates(options()); }
  /// The names of the candidates that can run, cheapest first: those of `entry`, or else all.
  [[nodiscard]] std::vector<std::string> schedules(const std::string& entry = {}) const;

  /// Gives the groups new numbers, and moves the NaNs of the padding to match. No address changes.
  void regroup(const std::vector<std::int32_t>& numbers);
  /// Poisons D, or fills it with C where that is in place.
  void reset_output();
  /// `gemm` or `grouped_gemm`.
  void call(Operand left, Operand right, Operand result, const GemmOptions& given) const;
  void call(const GemmOptions& given) const { call(a.operand(), b.operand(), output(), given); }
  /// Compares D with the right result. Inputs may be changed until the first check.
  [[nodiscard]] testing::AssertionResult check();
  /// Resets, calls and checks.
  [[nodiscard]] testing::AssertionResult run(const GemmOptions& given);
  [[nodiscard]] testing::AssertionResult run() { return run(options()); }

  GemmSpec spec;
  Factor a;
  Factor b;
  std::optional<Array> c;
  std::optional<Array> bias;
  Array d;
  std::optional<Array> d_scales;
  std::optional<PickedRows> a_rows;
  std::optional<PickedRows> d_rows;

 private:
  [[nodiscard]] bool starts_as_c() const { return spec.c == Addend::in_place && spec.beta != 0; }
  /// Of a dense problem, its batches.
  [[nodiscard]] std::vector<Part> parts() const;
  void fill_inputs();
  void pick_rows();
  void spoil_padding();
  [[nodiscard]] std::vector<double> multiplied_a(std::int64_t batch, const Part& rows, const Part& depth) const;
  void compute_product();
  /// `index` is in C, and `row` in the product, through all its batches.
  [[nodiscard]] Interval expected_before_gating(Index index, std::int64_t row, Activation activation) const;
  [[nodiscard]] Interval expected(Index index) const;

  Device where_;
  Scaled output_;
  std::optional<GroupNumbers> numbers_;
  std::vector<std::int64_t> owners_;  // The group of each row of the product, or -1.
  std::vector<double> product_;
  std::vector<double> magnitudes_;  // Empty for exact values.
};

/// Resets, calls `gemm_list` and checks. The cases must agree on the options that a list shares.
[[nodiscard]] testing::AssertionResult run_list(std::deque<GemmCase>& cases, const std::string& kernel = {});
void call_list(const std::deque<GemmCase>& cases, const std::string& kernel = {}, Stream stream = nullptr);

inline bool is_reference(const std::string& name) { return name.starts_with("reference_"); }

}  // namespace estoc::test

// An expert layer described by one value, filled with seeded inputs, and checked element by element.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "support/gemm_case.hpp"

namespace estoc::test {

enum class Ids : std::uint8_t {
  valid,      ///< Any of the experts, so a token may choose one twice.
  any_value,  ///< About a third name no expert, and have NaN as their weight.
};

struct LayerSpec {
  std::int64_t tokens = 7;
  std::int64_t experts = 4;
  std::int64_t k = 2;
  std::int64_t width = 128;
  std::int64_t inner = 64;
  DType x_type = DType::bf16;
  FactorSpec gate_up{.storage = by_columns};  ///< As the B of a product, so `by_columns` is a row-major weight.
  std::optional<FactorSpec> down{};           ///< If it differs.
  std::optional<bool> quantize_a{};
  Activation activation = Activation::swiglu;
  bool interleaved = false;
  std::optional<DType> bias{};  ///< Of both products.
  DType y_type = DType::bf16;
  DType id_type = DType::s32;
  DType weight_type = DType::f32;
  Storage storage{};  ///< Of x, y, the ids, their weights and the biases.
  Ids ids = Ids::valid;
  std::int64_t first_expert = 0;
  int max_sms = 0;
  /// With exact values the first product is exact, and most of `down` is zero, so that each element of y is a sum of a
  /// few activations, and shows a small error in any.
  Values values = Values::exact;
  std::uint64_t seed = 1;
};

std::ostream& operator<<(std::ostream& out, const LayerSpec& spec);

/// The weights and biases of one of a layer's products.
class Experts {
 public:
  Experts(const LayerSpec& layer, const FactorSpec& form, std::int64_t outputs, std::int64_t inputs,
          std::uint64_t seed);

  [[nodiscard]] bool quantize_input() const { return is_fp8(product_.spec.factors.a.type); }
  [[nodiscard]] HeldOperand operand() const { return product_.b.as_weight(); }
  [[nodiscard]] std::optional<View> bias() const { return product_.options().bias; }
  [[nodiscard]] double root_mean_square() const;

  /// Leaves about four weights for each output.
  void thin_out(Random& random);

  /// The right outputs of one expert for any input within the ranges. `exact` is whether its sums are.
  [[nodiscard]] std::vector<Interval> apply(std::int64_t expert, const std::vector<Interval>& input, bool exact) const;

 private:
  GemmCase product_;            // Grouped, and with no rows.
  std::vector<double> values_;  // What the weights stand for, as [expert][input][output].
};

class LayerCase {
 public:
  explicit LayerCase(const LayerSpec& description);

  [[nodiscard]] MoeOptions options(std::string kernel = {}) const;
  [[nodiscard]] std::vector<Candidate> candidates() const;

  /// Draws new ids, weights and tokens, at the same addresses. The tokens that go to no expert are NaN.
  void reroute();
  void call(const MoeOptions& given) const;
  /// Compares y with the right result for the inputs as they now are.
  [[nodiscard]] testing::AssertionResult check();
  /// Poisons y, calls and checks.
  [[nodiscard]] testing::AssertionResult run(const MoeOptions& given);
  [[nodiscard]] testing::AssertionResult run() { return run(options()); }

  LayerSpec spec;
  Experts gate_up;
  Experts down;
  Array x;
  Array ids;
  Array weights;
  Array y;

 private:
  /// From 0, or -1.
  [[nodiscard]] std::int64_t expert_of(Index slot) const;
  [[nodiscard]] double any_token_element(Index at);
  [[nodiscard]] std::vector<Interval> expert_output(std::int64_t expert, const std::vector<Interval>& token) const;
  [[nodiscard]] std::vector<Interval> expected(std::int64_t token) const;

  Random random_;
  double token_scale_;  // A power of two that gives the gates a deviation of about 4, where each activation bends.
};

}  // namespace estoc::test

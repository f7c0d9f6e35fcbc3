// The GPU's kernel for a layer with one token.
#include <gmock/gmock.h>

#include "moe/layer_case.hpp"
#include "support/activations.hpp"
#include "support/draw.hpp"

namespace estoc::test {
namespace {

using enum DType;

constexpr const char* entry = "sm80_one_token_moe";

class OneToken : public DeviceTest {
 protected:
  /// Every form of weights that it takes beside a token of this type. Only Hopper shuffles prepacked codes.
  static std::vector<FactorSpec> weights_for(DType x) {
    std::vector<FactorSpec> all{plain_factors(x, x).b, blockwise_factors().b, {e4m3, by_columns, Scaling{{whole, 1}}}};
    if (gpu_info().compute_capability != 90) return all;
    for (const Factors& factors : {narrow_factors(x, u4, 128, x), narrow_factors(x, s4, 256, f32),
                                   narrow_factors(x, e2m1, 32, e8m0), narrow_factors(x, e2m1, 16, e4m3)}) {
      all.push_back(prepacked(factors).b);
    }
    return all;
  }

  static std::string refusal_of(const LayerSpec& spec) {
    const std::vector<Candidate> all = LayerCase(spec).candidates();
    return std::ranges::find(all, entry, &Candidate::name)->refusal;
  }
};

TEST_F(OneToken, IsChosenForEachFormOfWeightsThatItTakes) {
  for (const DType type : {bf16, f16}) {
    for (const FactorSpec& weights : weights_for(type)) {
      // K is several rounds of loads for each warp, and ends inside a step.
      LayerCase layer(
          {.tokens = 1, .experts = 2, .width = 1312, .inner = 96, .x_type = type, .gate_up = weights, .bias = f32});
      EXPECT_EQ(layer.candidates().at(0).name, entry) << layer.spec;
      EXPECT_TRUE(layer.run());
    }
  }
}

TEST_F(OneToken, IsRightOnRandomLayers) {
  for (const std::int64_t number : fuzz_cases(simulated() ? 30 : 300)) {
    Random random(number);
    LayerSpec spec{.tokens = 1,
                   .experts = random.between(1, 5),
                   .k = random.pick({1, 2, 3, 8, 18}),
                   .width = 32 * random.between(1, 12),
                   .inner = 32 * random.between(1, 6),
                   .x_type = random.pick({bf16, f16}),
                   .activation = static_cast<Activation>(random.between(0, static_cast<int>(gates.back()))),
                   .y_type = random.pick({bf16, f16, f32}),
                   .id_type = random.pick({s32, s64}),
                   .weight_type = random.pick({f32, bf16}),
                   .ids = random.pick({Ids::valid, Ids::any_value}),
                   .first_expert = random.pick({0, 7}),
                   .values = random.pick({Values::exact, Values::inexact}),
                   .seed = random.bits()};
    const std::vector<FactorSpec> forms = weights_for(spec.x_type);
    spec.gate_up = forms[random.bits() % forms.size()];
    spec.down = forms[random.bits() % forms.size()];
    spec.interleaved = is_gated(spec.activation) && random.one_in(2);
    if (random.one_in(2)) spec.bias = random.pick({f32, bf16, f16});
    // Integers that are prepacked for quantised inputs take another layout.
    const auto takes_codes = [](const FactorSpec& weights) { return weights.scaling && !is_integer(weights.type); };
    if (random.one_in(2)) spec.quantize_a = takes_codes(spec.gate_up) && takes_codes(*spec.down) && random.one_in(2);
    // The last block of rows of such a layer is partial.
    if (spec.gate_up.type == spec.x_type && spec.down->type == spec.x_type) spec.width += 8;
    LayerCase layer(spec);
    ASSERT_TRUE(layer.run(layer.options(entry))) << "case " << number;
  }
}

TEST_F(OneToken, SaysWhyItLeavesALayerToTheSortedOne) {
  using testing::HasSubstr;
  EXPECT_THAT(refusal_of({.tokens = 2}), HasSubstr("x has 2 rows"));
  EXPECT_THAT(refusal_of({.tokens = 1, .k = 19}), HasSubstr("from 1 to 18 slots"));
  EXPECT_THAT(refusal_of({.tokens = 1, .x_type = f32}), HasSubstr("x must be f16 or bf16"));
  EXPECT_THAT(refusal_of({.tokens = 1, .gate_up = {bf16}}), HasSubstr("with contiguous rows"));
  EXPECT_THAT(refusal_of({.tokens = 1, .quantize_a = true}), HasSubstr("a weight has no scales"));
  EXPECT_THAT(refusal_of({.tokens = 1, .max_sms = 1}), HasSubstr("max_sms"));
}

}  // namespace
}  // namespace estoc::test

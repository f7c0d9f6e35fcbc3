// A whole expert layer. Its refusals are tested with the other calls', in tests/core.
#include <gmock/gmock.h>

#include "moe/layer_case.hpp"
#include "support/activations.hpp"
#include "support/draw.hpp"
#include "support/entries.hpp"
#include "support/errors.hpp"
#include "support/workspace.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Moe = DeviceTest;

const FactorSpec bf16_weights = plain_factors(bf16, bf16).b;
const FactorSpec fp8_weights = blockwise_factors().b;
const FactorSpec mxfp4_weights = prepacked(narrow_factors(bf16, e2m1, 32, e8m0)).b;
const std::array usual_weights{bf16_weights, fp8_weights, mxfp4_weights};

std::vector<FactorSpec> narrow_weights(DType x) {
  return {narrow_factors(x, u4, 128, x).b,     narrow_factors(x, s4, 32, f16).b,  narrow_factors(x, e2m1, 32, e8m0).b,
          narrow_factors(x, e2m1, 16, e4m3).b, narrow_factors(x, s8, 128, f32).b, narrow_factors(x, u8, whole, f32).b};
}

TEST_F(Moe, TheHarnessNoticesEachOptionThatIsWrong) {
  const auto notices = [](const LayerSpec& spec, void (*spoil)(MoeOptions&)) {
    LayerCase layer(spec);
    MoeOptions options = layer.options();
    EXPECT_TRUE(layer.run(options));
    spoil(options);
    layer.y.poison();
    layer.call(options);
    return !layer.check();
  };
  EXPECT_TRUE(notices({}, [](MoeOptions& options) { options.activation = Activation::geglu; }));
  EXPECT_TRUE(notices({}, [](MoeOptions& options) { options.interleaved = true; }));
  EXPECT_TRUE(notices({}, [](MoeOptions& options) { options.quantize_a = true; }));
  EXPECT_TRUE(notices({.gate_up = fp8_weights}, [](MoeOptions& options) { options.quantize_a = false; }));
  EXPECT_TRUE(notices({.bias = f32}, [](MoeOptions& options) { options.gate_up_bias.reset(); }));
  EXPECT_TRUE(notices({.bias = f32}, [](MoeOptions& options) { options.down_bias.reset(); }));
}

TEST_F(Moe, EveryEntryTakesTheUsualLayers) {
  std::vector<std::string> entries = entries_for("moe");
  std::erase(entries, "sm80_one_token_moe");  // It has tests of its own.
  EXPECT_GE(entries.size(), 2);
  for (const FactorSpec& weights : usual_weights) {
    LayerCase layer({.inner = 128, .gate_up = weights, .bias = f32, .ids = Ids::any_value});
    EXPECT_FALSE(is_reference(layer.candidates().at(0).name));
    for (const std::string& entry : entries) EXPECT_TRUE(layer.run(layer.options(entry))) << entry;
  }
}

TEST_F(Moe, WideTypesMayBeMixed) {
  for (const DType type : {bf16, f16, f32}) {
    const FactorSpec weights = plain_factors(type, type).b;
    EXPECT_TRUE(LayerCase({.x_type = type, .gate_up = weights, .y_type = type, .weight_type = type}).run());
  }
  EXPECT_TRUE(LayerCase({.x_type = f32, .down = plain_factors(f16, f16).b, .y_type = f16}).run());
  EXPECT_TRUE(LayerCase({.y_type = f32, .id_type = s64}).run());
}

TEST_F(Moe, EachProductQuantizesItsInputIfItsWeightIsFp8OrIfAsked) {
  LayerSpec spec{.width = 272, .inner = 144};
  for (const std::optional<bool> asked : {std::optional<bool>(), std::optional(true), std::optional(false)}) {
    spec.quantize_a = asked;
    for (const auto& [first, second] :
         {std::pair{fp8_weights, fp8_weights}, {fp8_weights, bf16_weights}, {bf16_weights, fp8_weights}}) {
      spec.gate_up = first;
      spec.down = second;
      EXPECT_TRUE(LayerCase(spec).run());
    }
  }
}

TEST_F(Moe, Fp8WeightsHaveAnyScales) {
  for (const Scaling& scaling :
       {Scaling{{whole, whole}}, Scaling{{whole, 1}}, Scaling{.block = {32, 1}, .type = e8m0}}) {
    EXPECT_TRUE(LayerCase({.inner = 128, .gate_up = {e4m3, by_columns, scaling}}).run());
  }
  EXPECT_TRUE(LayerCase({.x_type = f16, .gate_up = blockwise_factors(e4m3, e5m2).b}).run());
  EXPECT_TRUE(LayerCase({.x_type = f32, .gate_up = {e4m3, by_columns}}).run());
}

TEST_F(Moe, NarrowWeightsMayBePrepackedOrNot) {
  for (FactorSpec weights : narrow_weights(bf16)) {
    for (const bool is_prepacked : {false, true}) {
      weights.prepacked = is_prepacked;
      EXPECT_TRUE(LayerCase({.width = 256, .inner = 128, .gate_up = weights}).run());
    }
  }
  EXPECT_TRUE(LayerCase({.x_type = f16, .gate_up = prepacked(narrow_factors(f16, u4, 32, f16)).b}).run());
  EXPECT_TRUE(LayerCase({.gate_up = prepacked(blockwise_factors()).b, .quantize_a = false}).run());
  EXPECT_TRUE(
      LayerCase({.inner = 128, .gate_up = prepacked(narrow_factors(e4m3, s4, 128, bf16)).b, .quantize_a = true}).run());
}

TEST_F(Moe, WeightsMayBeSparse) {
  EXPECT_TRUE(LayerCase({.gate_up = sparse_factors(bf16).b}).run());
  EXPECT_TRUE(LayerCase({.x_type = f16, .gate_up = sparse_factors(f16).b}).run());
  EXPECT_TRUE(LayerCase({.gate_up = sparse_factors(e4m3).b}).run());
}

TEST_F(Moe, EveryActivationWithBiases) {
  for (int number = 0; number <= static_cast<int>(gates.back()); ++number) {
    for (const FactorSpec& weights : usual_weights) {
      LayerSpec spec{.tokens = 3, .experts = 2, .gate_up = weights, .activation = static_cast<Activation>(number)};
      spec.bias = std::array{f32, bf16, f16}.at(number % 3);
      EXPECT_TRUE(LayerCase(spec).run());
      spec.interleaved = true;
      if (is_gated(spec.activation)) {
        EXPECT_TRUE(LayerCase(spec).run());
      }
    }
  }
}

/// Its widths are no multiples of 128, and its BF16 weights are stored as [E, H, 2 I] and [E, I, H].
TEST_F(Moe, GptOss) {
  for (const FactorSpec& weights : {FactorSpec{bf16}, mxfp4_weights}) {
    EXPECT_TRUE(LayerCase({.tokens = 9,
                           .k = 4,
                           .width = 160,
                           .inner = 96,
                           .gate_up = weights,
                           .activation = Activation::clamped_swiglu,
                           .interleaved = true,
                           .bias = bf16,
                           .id_type = s64,
                           .weight_type = bf16})
                    .run());
  }
}

TEST_F(Moe, ExpertsMayHaveSeveralTilesOfRowsOrNone) {
  for (const FactorSpec& weights : usual_weights) {
    EXPECT_TRUE(
        LayerCase({.tokens = 300, .experts = 2, .width = 32, .inner = 32, .gate_up = weights, .max_sms = 3}).run());
    EXPECT_TRUE(LayerCase({.tokens = 1, .experts = 70, .k = 8, .width = 32, .inner = 32, .gate_up = weights}).run());
  }
}

TEST_F(Moe, IdsMayHoldAnyValueAndExpertsMayLiveElsewhere) {
  for (const FactorSpec& weights : usual_weights) {
    for (const auto& [type, first] : {std::pair{s32, 0}, {s32, 12}, {s64, 0}, {s64, 4}}) {
      const LayerSpec spec{
          .tokens = 20, .gate_up = weights, .bias = f32, .id_type = type, .ids = Ids::any_value, .first_expert = first};
      EXPECT_TRUE(LayerCase(spec).run());
    }
  }
}

TEST_F(Moe, AnyExtentMayBeEmpty) {
  for (const FactorSpec& weights : usual_weights) {
    for (const auto extent :
         {&LayerSpec::tokens, &LayerSpec::experts, &LayerSpec::k, &LayerSpec::width, &LayerSpec::inner}) {
      LayerSpec spec{.gate_up = weights, .bias = f32};
      spec.*extent = 0;
      EXPECT_TRUE(LayerCase(spec).run());
    }
  }
}

TEST_F(Moe, ATokenWithNoExpertIsExactlyZero) {
  constexpr std::int64_t side = 64;
  Array x(bf16, {2, side});
  Array gate_up(bf16, {4, side, side});
  Array down(bf16, {4, side, side});
  Array ids(s32, {2, 2});
  Array weights(f32, {2, 2});
  Array y(bf16, {2, side});
  x.fill(1);
  gate_up.fill([](Index at) { return at.row == at.column ? 1 : 0; });
  down.fill([](Index at) { return at.row == at.column ? static_cast<double>(at.batch + 1) : 0; });
  ids.fill([](Index at) { return at.row + at.column == 0 ? 1 : -1; });
  weights.fill(0.5);
  moe(x.view(), gate_up.view(), down.view(), ids.view(), weights.view(), y.view(), {.activation = Activation::none});
  EXPECT_TRUE(holds(y, [](Index at) { return at.row == 0 ? 1 : 0; }));
}

TEST_F(Moe, NoTokensNeedNoAddresses) {
  LayerCase layer({.width = 256});
  const auto empty = [](DType type, std::int64_t columns) {
    return View(static_cast<void*>(nullptr), type, {0, columns}, device());
  };
  moe(empty(bf16, 256), layer.gate_up.operand(), layer.down.operand(), empty(s32, 2), empty(f32, 2), empty(bf16, 256));
  EXPECT_TRUE(layer.run());
}

TEST_F(Moe, EveryRunGivesTheSameBitsWhateverItsWorkspaceHeld) {
  for (const FactorSpec& weights : usual_weights) {
    LayerCase layer(
        {.tokens = 20, .k = 3, .gate_up = weights, .y_type = f32, .ids = Ids::any_value, .values = Values::inexact});
    ASSERT_TRUE(layer.run());
    const std::vector<std::byte> first = layer.y.bytes();
    Workspace workspace(layer.candidates().at(0).workspace_bytes + 255, 1);
    MoeOptions options = layer.options();
    options.workspace = workspace.span();
    for (const int threads : {1, 2}) {
      options.max_threads = threads;
      EXPECT_TRUE(layer.run(options));
      EXPECT_TRUE(layer.y.bytes() == first) << layer.spec;
    }
    layer.reroute();
    EXPECT_TRUE(layer.run(options));
    EXPECT_TRUE(workspace.guards_intact());
  }
}

TEST_F(Moe, AWorkspaceThatIsTooSmallIsRefusedWithTheNeed) {
  LayerCase layer({});
  const std::size_t need = layer.candidates().at(0).workspace_bytes;
  Workspace workspace(256);
  MoeOptions options = layer.options();
  options.workspace = workspace.span();
  EXPECT_TRUE(
      throws(Error::Kind::value, {"moe: workspace has 256", std::to_string(need)}, [&] { layer.call(options); }));
  EXPECT_TRUE(holds_within(layer.y, [](Index /*at*/) { return unwritten; }));
}

TEST_F(Moe, ScratchMemoryGrowsWithTheSlotsAndNotWithTheExperts) {
  constexpr std::int64_t side = 256;
  for (const DType type : {bf16, e4m3}) {
    const auto scratch = [&](std::int64_t tokens, std::int64_t k, std::int64_t experts) {
      // Only a plan is made, so every expert can be the same memory.
      const Storage repeated{.directions = {0, 1, 1}};
      const Array x(bf16, {tokens, side});
      const Array y(bf16, {tokens, side});
      const Array ids(s32, {tokens, k});
      const Array weights(f32, {tokens, k});
      const Array gate_up(type, {experts, 2 * side, side}, repeated);
      const Array down(type, {experts, side, side}, repeated);
      const MoeOptions options{.max_threads = 1};
      return moe_candidates(x.view(), gate_up.view(), down.view(), ids.view(), weights.view(), y.view(), options)
          .at(0)
          .workspace_bytes;
    };
    // A copy of its token, the FP32 product and its activation, the expert's output, and some numbers.
    constexpr std::size_t most_per_slot = side * (2 + 2 * 4 + 2 + 2) + 64;
    constexpr std::size_t most_per_expert = 512;
    constexpr std::size_t most_for_kernels = 4 << 20;
    for (const auto& [tokens, k] : {std::pair{1, 8}, {4096, 2}, {4096, 8}}) {
      for (const std::int64_t experts : {std::int64_t{8}, most_experts}) {
        EXPECT_LE(scratch(tokens, k, experts),
                  tokens * k * most_per_slot + experts * most_per_expert + most_for_kernels)
            << tokens << " tokens to " << k << " of " << experts;
      }
    }
  }
}

TEST_F(Moe, BatchInvariantTokensHaveTheSameBitsWhateverElseIsRouted) {
  for (const FactorSpec& weights : usual_weights) {
    LayerCase layer({.tokens = 90,
                     .experts = 2,
                     .width = 1168,
                     .inner = 16,
                     .gate_up = weights,
                     .y_type = f32,
                     .values = Values::inexact});
    MoeOptions options = layer.options();
    options.batch_invariant = true;
    ASSERT_TRUE(layer.run(options));
    for (const auto& [from, to] : {std::pair{4, 5}, {70, 89}}) {
      const auto rows = [first = from, last = to](const Array& array) { return array.view().slice(0, first, last); };
      Array part(f32, {to - from, layer.spec.width});
      moe(rows(layer.x), layer.gate_up.operand(), layer.down.operand(), rows(layer.ids), rows(layer.weights),
          part.view(), options);
      EXPECT_TRUE(holds(part, [&, first = from](Index at) {
        return layer.y.get({0, first + at.row, at.column});
      })) << layer.spec;
    }
  }
}

FactorSpec any_weights(Random& random, DType x) {
  FactorSpec weights = random.pick({plain_factors(x, x).b, fp8_weights, sparse_factors(x == f32 ? bf16 : x).b});
  // Bytes of codes would take an expert's output past the range of f16.
  if (random.one_in(2)) weights = narrow_weights(x).at(random.between(0, x == f16 ? 3 : 5));
  weights.prepacked = weights.scaling && random.one_in(2);
  if (random.one_in(5)) weights.storage = any_output_storage(random);
  return weights;
}

LayerSpec any_layer(Random random) {
  const auto any_width = [&] { return random.one_in(3) ? any_extent(random, 200) : 32 * random.between(1, 6); };
  LayerSpec spec{.tokens = any_extent(random, 64),
                 .experts = random.between(1, 6),
                 .k = random.between(1, 4),
                 .width = any_width(),
                 .inner = any_width(),
                 .x_type = random.pick({bf16, bf16, f16, f32})};
  spec.tokens = std::min(spec.tokens, 300'000 / (spec.k * spec.width * spec.inner + 1));
  spec.gate_up = any_weights(random, spec.x_type);
  if (random.one_in(4)) spec.down = any_weights(random, spec.x_type);
  if (random.one_in(4)) spec.quantize_a = random.one_in(2);
  if (random.one_in(2)) spec.activation = static_cast<Activation>(random.between(0, static_cast<int>(gates.back())));
  spec.interleaved = is_gated(spec.activation) && random.one_in(3);
  if (random.one_in(2)) spec.bias = random.pick({f32, f16, bf16});
  spec.y_type = random.pick({spec.x_type, f32, bf16});
  spec.id_type = random.pick({s32, s64});
  spec.weight_type = random.pick({f32, f16, bf16});
  if (random.one_in(3)) spec.storage = any_output_storage(random);
  spec.ids = random.pick({Ids::valid, Ids::any_value});
  spec.first_expert = random.pick({0, 0, 5});
  spec.max_sms = random.pick({0, 1, 5});
  spec.seed = random.bits();
  return spec;
}

TEST_F(Moe, RandomLayersAreRightInEveryElement) {
  int failures = 0;
  for (const std::int64_t number : fuzz_cases(simulated() ? 60 : 100)) {
    const testing::AssertionResult result = LayerCase(any_layer(Random(number))).run();
    EXPECT_TRUE(result) << "case " << number;
    if (!result && ++failures == 5) break;
  }
}

}  // namespace
}  // namespace estoc::test

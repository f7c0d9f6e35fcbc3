// Every quantiser in the manifest, on each of these problems that it takes.
#include "support/entries.hpp"
#include "quantize/quantize_case.hpp"

namespace estoc::test {
namespace {

using enum DType;

constexpr Storage unaligned_columns{.order = Order::column_major, .padding = 1, .offset = 1};

/// Each usual block, with the output in either order.
std::vector<FactorSpec> usual_outputs() {
  std::vector<FactorSpec> outputs;
  for (const Storage& storage : {Storage{}, by_columns}) {
    for (const auto& [rows, columns] : {std::pair{1, 128}, {1, 64}, {1, 32}, {128, 1}, {128, 128}}) {
      outputs.push_back(in_blocks_of(rows, columns, e4m3, storage));
    }
  }
  return outputs;
}

std::vector<QuantizeSpec> variants_of(const FactorSpec& out) {
  FactorSpec wide_range = out;
  wide_range.type = e5m2;
  FactorSpec exponents = out;
  exponents.scaling->type = e8m0;
  FactorSpec misplaced = out;
  misplaced.storage = out.storage.order == Order::row_major ? unaligned : unaligned_columns;
  misplaced.scaling->storage = unaligned;
  // Some entries may need whole vectors along both axes, so most shapes have them, and still end inside a block.
  const Dims shape = out.scaling->block[0] == 1 ? Dims{48, 272} : Dims{144, 144};
  std::vector<QuantizeSpec> variants{
      {{131, 400}, out},
      {{256, 256}, out, {.pow2 = true}},
      {{2, 16, 128}, out, {.eps = 40, .reciprocal = true}, f32},
      {shape, wide_range, {.reciprocal = true}, f16, {}, 16},
      {shape, out, {}, f16, {}, -12},
      {shape, out, {}, f32, {}, 128},
      {shape, wide_range, {.reciprocal = true}, bf16, {}, 128},
      {shape, wide_range, {.eps = 1e-33F}, f32, {}, -112},
      {shape, out, {.eps = 1e-33F, .pow2 = true}, bf16, {}, -108},
      {.shape = shape, .out = out, .specials = 3},
      {.shape = shape, .out = exponents, .options = {.pow2 = true, .reciprocal = true}, .x_type = f32, .specials = 2},
      {.shape = shape, .out = out, .options = {.swiglu = true}, .specials = 2},
      {shape, out, {}, bf16, by_columns},
      {{129, 133}, misplaced},
      {{129, 133}, out, {}, f32, unaligned},
      {{1, 1}, out}};
  if (out.scaling->block[0] != 1) return variants;
  variants.push_back({.shape = {40, 144}, .out = out, .groups = groups_of(GroupKind::ends, {3, 0, 30})});
  variants.push_back({.shape = {131, 144}, .out = out, .groups = groups_of(GroupKind::group_ids, {5, 0, 3})});
  variants.push_back({.shape = {3, 20, 256},
                      .out = out,
                      .options = {.reciprocal = true, .swiglu = true},
                      .groups = groups_of(GroupKind::counts, {20, 0, 7})});
  return variants;
}

class Quantizer : public DeviceTest, public testing::WithParamInterface<std::string> {};

TEST_P(Quantizer, IsRightOnEveryProblemThatItTakes) {
  // The simulator takes its time over a reference, which has no paths of its own for the usual blocks.
  const int step = simulated() && is_reference(GetParam()) ? 7 : 1;
  int runs = 0;
  int seen = 0;
  for (const FactorSpec& out : usual_outputs()) {
    for (const QuantizeSpec& spec : variants_of(out)) {
      if (seen++ % step != 0) continue;
      QuantizeCase problem(spec);
      if (!problem.suits(GetParam())) continue;
      ASSERT_TRUE(problem.run(GetParam()));
      ++runs;
    }
  }
  if (runs == 0 && !on_gpu() && !GetParam().ends_with(cpu_info().vector_unit)) GTEST_SKIP() << "this CPU cannot run it";
  EXPECT_GT(runs, 0) << "it refuses every problem";
}

INSTANTIATE_TEST_SUITE_P(Quantize, Quantizer, testing::ValuesIn(entries_for("quantize")), name_of_test);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Quantizer);

}  // namespace
}  // namespace estoc::test

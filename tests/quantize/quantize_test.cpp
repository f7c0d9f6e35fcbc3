// `quantize` against computations that share no code with it, bit for bit.
#include <algorithm>
#include <cmath>

#include "quantize/quantize_case.hpp"
#include "support/draw.hpp"
#include "support/errors.hpp"
#include "support/quantized.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Quantize = DeviceTest;

/// An inference engine's quantiser, as it states it, and the options that match it.
struct Recipe {
  const char* name;
  QuantizeOptions options;
  float (*scale)(float amax);
  bool multiplies;
  float scale_of_zeros;
};

float next_power(float scale) { return static_cast<float>(std::exp2(std::ceil(std::log2(double{scale})))); }

const Recipe recipes[] = {
    {"vLLM", {}, [](float amax) { return std::max(amax, 1e-10F) / 448; }, false, 1e-10F / 448},
    {"vLLM's CUDA kernel with powers of two",
     {.eps = 448e-10F, .pow2 = true},
     [](float amax) { return next_power(std::max(std::max(amax, 1e-10F) / 448, 1e-10F)); },
     false,
     0x1p-33F},
    {"vLLM's Triton kernel with powers of two",
     {.pow2 = true},
     [](float amax) { return next_power(std::max(amax, 1e-10F) / 448); },
     false,
     0x1p-42F},
    {"SGLang", {.reciprocal = true}, [](float amax) { return std::max(amax, 1e-10F) / 448; }, true, 1e-10F / 448},
    {"DeepGEMM",
     {.eps = 1e-4F, .reciprocal = true},
     [](float amax) { return std::max(amax, 1e-4F) / 448; },
     true,
     1e-4F / 448},
    {"DeepGEMM with powers of two",
     {.eps = 1e-4F, .pow2 = true, .reciprocal = true},
     [](float amax) { return next_power(std::max(amax, 1e-4F) / 448); },
     true,
     0x1p-22F}};

TEST_F(Quantize, OptionsMatchTheEnginesBitForBit) {
  // Row 0 is zeros, and the others run from far below every floor to far above.
  Array x(bf16, {64, 256});
  Random random(1);
  x.fill([&](Index at) { return at.row == 0 ? 0 : std::ldexp(random.uniform(-1, 1), static_cast<int>(at.row) - 48); });
  for (const Recipe& recipe : recipes) {
    SCOPED_TRACE(recipe.name);
    Factor out(in_blocks_of(1, 128), x.view().shape(), device());
    quantize(x.view(), *out.operand().scaled(), recipe.options);
    ASSERT_TRUE(holds(*out.scales, [&](Index block) {
      double amax = 0;
      for (int i = 0; i < 128; ++i) amax = std::max(amax, std::abs(x.get({0, block.row, 128 * block.column + i})));
      return recipe.scale(static_cast<float>(amax));
    }));
    EXPECT_EQ(out.scales->get({}), recipe.scale_of_zeros);
    out.values.download();
    int wrong = 0;
    x.for_each([&](Index at) {
      const auto value = static_cast<float>(x.get(at));
      const auto scale = static_cast<float>(out.scales->get(out.block_of(at)));
      const float ratio = recipe.multiplies ? value * (1 / scale) : value / scale;
      if (out.values.bits(at) != nearest_code(magnitudes_of(e4m3), ratio)) ++wrong;
    });
    EXPECT_EQ(wrong, 0);
  }
}

// A quotient that is not rounded exactly as division rounds it lands on the wrong side of some of these.
TEST_F(Quantize, TiesGoToEvenAndTheirNeighboursDoNot) {
  for (const DType output : {e4m3, e5m2}) {
    const std::vector<double>& magnitudes = magnitudes_of(output);
    for (const auto& [rows, columns] : {std::pair{1, 128}, {128, 1}, {128, 128}}) {
      QuantizeCase problem({.shape = {128, 128}, .out = in_blocks_of(rows, columns, output), .x_type = f32});
      // Each line holds the largest value, and the first six have a scale of 1.
      problem.x.fill([&, down = columns == 1, one_scale = rows == columns](Index at) -> double {
        const auto code = static_cast<std::size_t>(down ? at.row : at.column);
        const std::int64_t line = down ? at.column : at.row;
        const std::int64_t step = one_scale ? 5 : line / 6;
        const double scale = static_cast<float>(std::pow(1.37, step));
        if (code + 1 >= magnitudes.size()) return magnitudes.back() * scale;
        const auto tie = static_cast<float>((magnitudes[code] + magnitudes[code + 1]) / 2 * scale);
        const float value = std::nextafter(tie, tie * static_cast<float>(line % 3));
        return line % 6 < 3 ? value : -value;
      });
      EXPECT_TRUE(problem.run());
      problem.spec.options.reciprocal = true;
      EXPECT_TRUE(problem.run());
    }
  }
}

TEST_F(Quantize, SpecialValuesStayInTheirOwnBlocks) {
  const std::vector<double> specials{std::nan(""), HUGE_VAL, -HUGE_VAL, -0.0, 3e38, 1e-40};
  for (const DType input : {f32, f16, bf16}) {
    for (const DType output : {e4m3, e5m2}) {
      QuantizeCase problem({.shape = {12, 384}, .out = in_blocks_of(1, 128, output), .x_type = input});
      problem.x.fill([&](Index at) {
        const double others = at.row < 6 ? 1.5 : -0.0;
        return at.column == 130 + 9 * at.row ? specials[at.row % 6] : others;
      });
      EXPECT_TRUE(problem.run());
      problem.spec.options = {.eps = 1e-33F, .pow2 = true, .reciprocal = true};
      EXPECT_TRUE(problem.run());
    }
  }
}

TEST_F(Quantize, TransposesIntoTheLayoutThatAGemmReads) {
  QuantizeCase plain({{150, 272}, in_blocks_of(128, 1)});
  ASSERT_TRUE(plain.run());

  const ScaleLayout layout = scale_layout({272, 150}, {1, 128});
  Factor transposed(in_blocks_of(1, 128), {272, 150}, device());
  ASSERT_EQ(transposed.scales->view().strides(), layout.strides);
  quantize(plain.x.view(), transposed.operand().scaled()->transposed());
  EXPECT_TRUE(holds(transposed.values, [&](Index at) { return plain.out.values.get({0, at.column, at.row}); }));
  EXPECT_TRUE(holds(*transposed.scales, [&](Index at) { return plain.out.scales->get({0, at.column, at.row}); }));
}

TEST_F(Quantize, BadGroupNumbersAreClampedOnAGpuAndRefusedOnTheCpu) {
  std::vector<std::int32_t> ids(260, 1);
  ids[5] = 0;
  ids[128] = -7;
  const std::pair<Dims, GroupSpec> problems[] = {{{3, 10, 128}, {GroupKind::counts, {-4, INT32_MAX, 3}}},
                                                 {{20, 128}, {GroupKind::ends, {INT32_MIN, 12, 5}}},
                                                 {{20, 128}, {GroupKind::ends, {7, INT32_MAX, 0}}},
                                                 {{260, 128}, {GroupKind::group_ids, ids}}};
  for (const auto& [shape, groups] : problems) {
    QuantizeCase problem({.shape = shape, .groups = groups});
    if (on_gpu()) {
      EXPECT_TRUE(problem.run());
    } else {
      EXPECT_TRUE(throws(Error::Kind::value, {"quantize: ", "] is ", ", but "}, [&] { (void)problem.run(); }));
      EXPECT_TRUE(holds_within(problem.out.values, [](Index /*at*/) { return unwritten; }));
    }
  }
}

QuantizeSpec any_problem(Random& random) {
  QuantizeSpec spec{.shape = {any_extent(random, 140), any_extent(random, 400)},
                    .x_type = random.pick({f32, f16, bf16})};
  spec.options = {.eps = random.pick({1e-10F, 1e-4F, 3.0F, 1e-33F}),
                  .pow2 = random.one_in(3),
                  .reciprocal = random.one_in(3),
                  .max_threads = static_cast<int>(random.between(0, 3)),
                  .swiglu = random.one_in(4)};
  if (random.one_in(3)) spec.x_storage = any_input_storage(random);
  if (!spec.options.swiglu && random.one_in(3)) {
    spec.exponent = static_cast<int>(spec.x_type == f16 ? random.between(-20, 16) : random.between(-130, 128));
  }
  if (random.one_in(5)) spec.specials = static_cast<int>(random.between(1, 3));

  Blocks blocks = random.pick<Blocks>({{{1, 128}}, {{1, 128}}, {{1, 64}}, {{1, 32}}, {{128, 1}}, {{128, 128}}});
  if (random.one_in(3)) blocks = any_blocks(random);
  spec.out = {random.pick({e4m3, e5m2}), random.pick({Storage{}, Storage{}, by_columns, any_output_storage(random)}),
              Scaling{blocks.block, any_output_storage(random), blocks.origin}};
  if (spec.options.pow2 && random.one_in(2)) spec.out.scaling->type = e8m0;

  if (blocks.block[0] == 1 && random.one_in(3)) {
    const GroupKind kind = random.pick({GroupKind::ends, GroupKind::group_ids, GroupKind::counts});
    const std::int64_t groups = random.between(1, 3);
    spec.groups = groups_of(kind, any_sizes(random, groups, spec.shape[0]));
    if (kind == GroupKind::group_ids) spec.shape[0] = extent_of(*spec.groups);
    if (kind == GroupKind::counts) spec.shape = {groups, spec.shape[0], spec.shape[1]};
  } else if (random.one_in(4)) {
    spec.shape = {random.between(2, 3), spec.shape[0], spec.shape[1]};
  }
  spec.seed = random.bits();
  return spec;
}

TEST_F(Quantize, RandomProblems) {
  for (const std::int64_t number : fuzz_cases(simulated() ? 120 : 400)) {
    Random random(number);
    ASSERT_TRUE(QuantizeCase(any_problem(random)).run()) << "case " << number;
  }
}

}  // namespace
}  // namespace estoc::test

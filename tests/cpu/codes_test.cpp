// The edges of the CPU's own paths for 4-bit and 8-bit weights.
#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <vector>

#include "cpu/fixture.hpp"
#include "narrow/weights.hpp"
#include "support/draw.hpp"

namespace estoc::test {
namespace {

using enum DType;

/// A K-major weight whose blocks suit `cpu_few_rows`, with any of the other parts.
Factors any_weight(Random& random) {
  const DType codes = random.pick({u4, u4, s4, s4, e2m1, u8, s8});
  const auto group = random.pick<std::int64_t>({8, 16, 24, 32, 64, 128, 128, 128, 256, 384, whole, whole});
  Factors factors =
      narrow_factors(random.pick({bf16, f16, f32}), codes, group, random.pick({f32, f16, bf16, e4m3, e8m0}));
  Scaling& scaling = *factors.b.scaling;
  scaling.block[1] = random.pick({1, 1, 1, 3});
  if (random.one_in(3)) scaling.origin[0] = 8 * random.between(0, std::min<std::int64_t>(group / 8 - 1, 16));
  if (random.one_in(3)) scaling.storage = {};
  if (codes != e2m1 && random.one_in(2)) scaling.zeros = random.pick({u8, s8, u4, s4});
  if (random.one_in(4)) scaling.tensor_scale = TensorScale::per_column;
  return factors;
}

TEST_F(Cpu, AFewRowsByCodesAreRightAcrossSlabsAndInsideCacheLines) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const std::int64_t m = random.one_in(2) ? 1 : random.between(2, 16);
    const GemmSpec spec{.m = m,
                        .n = m + random.between(0, 9),
                        .k = random.between(2, random.one_in(4) ? (m == 1 ? 40'000 : 5000) : 700),
                        .factors = any_weight(random),
                        .d_type = f32,
                        .values = Values::inexact,
                        .specials = random.pick({0, 0, 2}),
                        .seed = seed};
    GemmCase problem(spec);
    const std::vector<std::string> names = tuned_names(problem.candidates());
    ASSERT_EQ(std::ranges::count(names, "cpu_few_rows_portable"), 1) << spec;
    for (const std::string& name : names) ASSERT_TRUE(problem.run(problem.options(name))) << "seed " << seed;
  }
}

TEST_F(Cpu, OneRowByCodesLosesNoActivationBesideAFarLargerOne) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (const double small : {0x1.fffffep-3, -0x1.000002p-40, 0x1p-140, infinity, -infinity}) {
    for (const std::int64_t place : {1, 78, 298}) {
      GemmCase problem = product_with(narrow_factors(f32, u4, 128, bf16), 1, 3, 299);
      problem.a.values.fill([&](Index at) { return at.column == place ? small : 1024; });
      // Only the small activation meets weights that are not 0, and it meets 0 too.
      problem.b.values.fill([&](Index at) { return at.row == place ? 4 + at.column : 5; });
      problem.b.zeros->fill(5);
      problem.b.scales->fill([&](Index at) { return at.row == place / 128 ? 2 : 1; });
      for_every_kernel(problem, [&](bool /*packs*/) {
        EXPECT_TRUE(holds(problem.d, [&](Index at) { return small * 2 * static_cast<double>(at.column - 1); }))
            << small << " at " << place;
      });
    }
  }
}

TEST_F(Cpu, TheLargestActivationsCodesAndZeroPointsDoNotOverflowFixedPoint) {
  struct Extreme {
    DType codes;
    DType zeros;
    int code;
    int zero;
  };
  for (const Extreme& extreme :
       {Extreme{s4, u8, -8, 255}, {u4, u8, 0, 255}, {u4, s8, 15, -128}, {s4, u4, -8, 15}, {u4, s4, 15, -8}}) {
    for (const double activation : {255.0, -255.0}) {
      Factors factors = narrow_factors(f32, extreme.codes, 128, bf16);
      factors.b.scaling->zeros = extreme.zeros;
      GemmCase problem = product_with(factors, 1, 5, 128);
      problem.a.values.fill(activation);
      problem.b.values.fill(extreme.code);
      problem.b.zeros->fill(extreme.zero);
      problem.b.scales->fill(1);
      expect_every_kernel_gives(problem, 128 * activation * (extreme.code - extreme.zero));
    }
  }
}

TEST_F(Cpu, AScaleTimesATensorScaleMayLieOutsideFp32) {
  for (const auto& [scale, tensor_scale] : {std::pair{0x1p-55, 0x1p-100}, {0x1p35, 0x1p100}, {0x1p100, 0x1p35}}) {
    for (const bool scattered : {false, true}) {
      Factors factors = narrow_factors(f32, s4, 32, f32);
      factors.b.scaling->tensor_scale = TensorScale::per_column;
      factors.b.scaling->scattered = scattered;
      GemmCase problem = product_with(factors, 2, 40, 64);
      const double activation = scale < 1 ? 0x1p100 : 0x1p-100;
      const double weight = scale * tensor_scale;
      problem.a.values.fill(activation);
      problem.b.values.fill(3);
      problem.b.scales->fill([scale = scale](Index at) { return at.column == 35 ? scale : 1; });
      problem.b.tensor_scale->fill([&](Index at) { return at.column == 35 ? weight / problem.b.scales->get(at) : 1; });
      for_every_kernel(problem, [&](bool /*packs*/) {
        EXPECT_TRUE(holds(problem.d, [&](Index at) { return 192 * activation * (at.column == 35 ? weight : 1); }));
      });
    }
  }
}

TEST_F(Cpu, AGroupMayStartInsideAByteOfCodesOrOfZeroPoints) {
  for (const bool along_k : {false, true}) {
    for (const Storage& storage : {Storage{}, by_columns}) {
      Factors factors = narrow_factors(u4, u4, 8, f32);
      factors.b.scaling->zeros = u4;
      factors.a.storage = storage;
      factors.a.scaling = {.block = {1, 8}, .storage = storage, .zeros = u4};
      const GemmSpec dense{.m = 3, .n = 20, .k = 40, .factors = factors, .d_type = f32};
      GemmCase problem(grouped(dense, along_k ? GroupKind::k_ends : GroupKind::ends, {9, 0, 15, 16, 3, 1}));
      for (const std::string& name : tuned_names(problem.candidates())) EXPECT_TRUE(problem.run(problem.options(name)));
    }
  }
}

TEST_F(Cpu, AListOfNarrowWeightsSharesOneTeam) {
  Random random(3);
  std::deque<GemmCase> cases;
  for (const auto& [m, k] : {std::pair{1, 300}, {40, 130}, {5, 0}, {3, 64}}) {
    cases.emplace_back(GemmSpec{.m = m, .n = 50, .k = k, .factors = any_weight(random), .values = Values::inexact});
  }
  EXPECT_TRUE(run_list(cases, "cpu_list_portable"));
}

TEST_F(Cpu, EveryDequantiserGivesTheReferencesBitsForCodes) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    Factors factors = any_weight(random);
    Scaling& scaling = *factors.b.scaling;
    if (random.one_in(2)) factors.b.storage = {};
    if (random.one_in(4)) scaling.tensor_scale = TensorScale::per_row;
    scaling.scattered = random.one_in(3) && scaling.block[1] == 1 && scaling.origin[0] == 0;
    // The widest have more scattered blocks than a line has room for.
    const std::int64_t k = random.between(1, random.one_in(4) ? 20'000 : 300);
    const GemmCase problem(
        {.m = 1, .n = random.between(1, 20), .k = k, .factors = factors, .values = Values::inexact, .seed = seed});
    const Scaled& x = *problem.b.operand().scaled();
    Array out(random.pick({f32, f16, bf16}), x.data.shape(), any_output_storage(random));
    ASSERT_TRUE(dequantisers_agree(x, out)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace estoc::test

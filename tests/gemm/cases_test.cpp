// Inputs of kinds that have broken other libraries.
#include <cmath>

#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;
using GemmCases = DeviceTest;

constexpr Storage packed_columns{.order = Order::column_major, .pitch_alignment = 1};

void fill_factors(GemmCase& problem, double value) {
  for (Factor* factor : {&problem.a, &problem.b}) {
    factor->values.fill(value);
    if (factor->scales) factor->scales->fill(1);
  }
}

testing::AssertionResult gives(GemmCase& problem, double expected, const std::string& kernel = {}) {
  problem.reset_output();
  gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), problem.options(kernel));
  return holds(problem.d, expected) << " " << kernel;
}

TEST_F(GemmCases, OneRowOfOddPackedHalves) {
  for (const Storage& b_storage : {packed, packed_columns}) {
    GemmCase problem({1, 105, 107, {{f16, packed}, {f16, b_storage}}, 1, f16, packed});
    fill_factors(problem, 1);
    EXPECT_TRUE(gives(problem, 107));
  }
}

TEST_F(GemmCases, EachInputOneElementIntoItsBuffer) {
  for (int moved = 0; moved < 4; ++moved) {
    GemmSpec spec{.m = 64, .n = 64, .k = 64, .factors = plain_factors(f16, f16), .d_type = f16, .bias = f16};
    spec.factors.a.storage.offset = moved == 1 ? 1 : 0;
    spec.factors.b.storage.offset = moved == 2 ? 1 : 0;
    spec.bias_storage.offset = moved == 3 ? 1 : 0;
    EXPECT_TRUE(GemmCase(spec).run());
  }
}

TEST_F(GemmCases, ColumnMajorOutputIsAddedOnceOnEveryRun) {
  for (const Addend addend : {Addend::separate, Addend::in_place}) {
    GemmCase problem({256, 256, 256, plain_factors(f16, f16), 1, f16, by_columns, addend, by_columns});
    fill_factors(problem, 0.5);
    problem.c->fill(0);
    for (int run = 0; run < (simulated() ? 2 : 25); ++run) ASSERT_TRUE(gives(problem, 64));
  }
}

/// TMA adds the first of these to D. It must leave the others to the registers.
TEST_F(GemmCases, AnF32SumInPlaceCountsCOnce) {
  const GemmSpec sum{
      .m = 35, .n = 72, .k = 528, .factors = plain_factors(bf16, bf16), .d_type = f32, .c = Addend::in_place};
  std::vector<GemmSpec> specs(4, sum);
  specs[1].beta = 2;
  specs[2].activation = Activation::relu;
  specs[3].c = Addend::separate;
  for (const GemmSpec& spec : specs) {
    GemmCase problem(spec);
    for (const std::string& schedule : problem.schedules()) EXPECT_TRUE(problem.run(problem.options(schedule)));
  }
}

TEST_F(GemmCases, EmptyProblemsAreValid) {
  for (const Factors& factors : {plain_factors(e4m3, e4m3), blockwise_factors(), plain_factors(bf16, bf16)}) {
    for (const GemmSpec& spec : {GemmSpec{0, 32, 32, factors}, GemmSpec{32, 0, 32, factors},
                                 GemmSpec{32, 32, 0, factors}, GemmSpec{32, 32, 32, factors, 0}}) {
      GemmCase problem(spec);
      EXPECT_TRUE(gives(problem, 0)) << spec;
    }
  }
}

TEST_F(GemmCases, AnEmptySumStillGetsItsEpilogue) {
  for (const Factors& factors : {blockwise_factors(), plain_factors(bf16, bf16)}) {
    GemmCase problem({.m = 33, .n = 40, .factors = factors, .c = Addend::in_place, .bias = f32, .beta = 2});
    for (const std::string& schedule : problem.schedules()) EXPECT_TRUE(problem.run(problem.options(schedule)));
  }
}

TEST_F(GemmCases, ScalesOfExactlyMAndNElements) {
  constexpr Storage exact_fit{.pitch_alignment = 1, .guard_bytes = 0};
  Factors factors = plain_factors(e4m3, e4m3);
  factors.a.scaling = {{1, whole}, exact_fit};
  factors.b.scaling = {{whole, 1}, exact_fit};
  GemmCase problem(simulated() ? GemmSpec{160, 96, 256, factors} : GemmSpec{8352, 1536, 4096, factors});

  // A's rows repeat, so that a few rows of the reference give them all.
  constexpr std::int64_t period = 61;
  Array& a = problem.a.values;
  a.fill([&](Index index) { return a.get({0, index.row % period, index.column}); });
  Array first_rows(f64, {period, problem.spec.n}, {}, Device::cpu());
  gemm(a.host_view().slice(0, 0, period), problem.b.host_operand(), first_rows.host_view(),
       {.kernel = "reference_gemm_cpu"});

  gemm(problem.a.operand(), problem.b.operand(), problem.d.view());
  EXPECT_TRUE(holds(problem.d, [&](Index index) {
    return first_rows.get({0, index.row % period, index.column}) * problem.a.scales->get({0, index.row, 0});
  }));
}

TEST_F(GemmCases, SmallTermsSurviveALargeOneInAnEarlierBlock) {
  const auto term = [](std::int64_t k) { return k == 0 ? 256 : k < 128 ? 0 : 1; };
  for (const Factors& factors : {blockwise_factors(), plain_factors(e4m3, e4m3)}) {
    for (const std::int64_t m : {2, 72}) {
      GemmCase problem({.m = m, .n = 16, .k = 4096, .factors = factors, .d_type = f32});
      fill_factors(problem, 1);
      problem.a.values.fill([&](Index index) { return term(index.column); });
      problem.b.values.fill([&](Index index) { return term(index.row); });
      for (const std::string& schedule : problem.schedules()) {
        EXPECT_TRUE(gives(problem, 69504, schedule));
        if (simulated()) break;
      }
    }
  }
}

TEST_F(GemmCases, AnF64BiasIsAddedToAnFp64Sum) {
  for (const std::int64_t m : {1, 40}) {
    GemmCase problem({.m = m, .n = 16, .k = 2, .factors = plain_factors(f32, f32), .d_type = f32, .bias = f64});
    fill_factors(problem, 1);
    problem.a.values.fill([](Index index) { return index.column == 0 ? 0x1p24 : 1; });
    problem.bias->fill(-0x1p24);
    for (const std::string& schedule : problem.schedules()) EXPECT_TRUE(gives(problem, 1, schedule));
  }
}

TEST_F(GemmCases, OneRowAgainstWeightsWithAPartialBlock) {
  for (const std::int64_t n : {576, 2112}) {
    for (const Values values : {Values::exact, Values::inexact}) {
      EXPECT_TRUE(GemmCase({.m = 1, .n = n, .k = 1024, .factors = blockwise_factors(), .values = values}).run());
    }
  }
}

TEST_F(GemmCases, AnOddNumberOfBlocksAlongK) {
  GemmCase problem({128, simulated() ? 1024 : 7168, 1152, blockwise_factors()});
  fill_factors(problem, 1);
  EXPECT_TRUE(gives(problem, 1152));
}

TEST_F(GemmCases, AVeryDeepSumOnFewTiles) {
  if (simulated()) GTEST_SKIP() << "too large for the simulator";
  GemmCase problem({.m = 64, .n = 256, .k = 32768, .d_type = f32});
  for (int run = 0; run < 3; ++run) EXPECT_TRUE(problem.run());
}

TEST_F(GemmCases, AQuantisedBlockOfZerosGivesZero) {
  GemmCase problem({1, 128, 128, blockwise_factors()});
  Array zeros(bf16, {1, 128});
  zeros.fill(0);
  quantize(zeros.view(), *problem.a.operand().scaled());
  EXPECT_TRUE(holds(problem.a.values, 0));
  EXPECT_TRUE(holds(*problem.a.scales, 1e-10F / 448));
  EXPECT_TRUE(gives(problem, 0));
}

TEST_F(GemmCases, ShardsThatStartInsideScaleBlocks) {
  GemmCase problem({.m = 9, .n = 576, .k = 384, .factors = blockwise_factors(), .d_type = f32});
  const Scaled a = *problem.a.operand().scaled();
  const Scaled b = *problem.b.operand().scaled();
  problem.d.fill(0);
  for (std::int64_t n = 0; n < 576; n += 192) {
    const View d = problem.d.view().slice(1, n, n + 192);
    for (std::int64_t k = 0; k < 384; k += 96) {
      gemm(a.slice(1, k, k + 96), b.slice(0, k, k + 96).slice(1, n, n + 192), d, {.c = d});
    }
  }
  EXPECT_TRUE(problem.check());
}

TEST_F(GemmCases, CIsNotReadWhenBetaIsZero) {
  for (const Addend addend : {Addend::separate, Addend::in_place}) {
    GemmCase problem({.m = 40, .n = 48, .k = 64, .c = addend, .beta = 0});
    problem.c->fill(std::nan(""));
    EXPECT_TRUE(problem.run());
  }
}

TEST_F(GemmCases, Tf32CutsNoBitsFromAScaledNarrowFactor) {
  const Factors factors{{DType::f16, {}, Scaling{{1, 128}}}, {DType::f32, by_columns}, Math::tf32};
  EXPECT_TRUE(
      GemmCase({.m = 192, .n = 240, .k = 3, .factors = factors, .d_type = DType::f32, .values = Values::inexact})
          .run());
}

TEST_F(GemmCases, OneScaleForATensorServesAnEmptyOne) {
  Array one(DType::f32, {1, 1}, {}, device());
  one.fill(1);
  for (const std::int64_t k : {0, 32}) {
    GemmCase problem({k == 0 ? 8 : 0, 16, k, plain_factors(DType::e4m3, DType::e4m3)});
    const Scaled a{problem.a.values.view(), one.view(), {problem.spec.m, k}};
    problem.reset_output();
    gemm(a, problem.b.operand(), problem.d.view());
    EXPECT_TRUE(problem.check());
  }
}

TEST_F(GemmCases, OneProcessUsesTwoGpus) {
  if (!on_gpu() || gpu_count() < 2) GTEST_SKIP() << "there are not two GPUs";
  for (const int index : {0, 1, 0})
    EXPECT_TRUE(GemmCase({128, 128, 128, blockwise_factors()}, Device::cuda(index)).run());
}

}  // namespace
}  // namespace estoc::test

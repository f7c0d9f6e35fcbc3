// `quantize_a`: that A gets exactly the codes and scales of `quantize`, whichever kernel makes them.
#include <gmock/gmock.h>

#include <cmath>

#include <estoc/tuning.hpp>

#include "support/errors.hpp"
#include "support/gemm_case.hpp"
#include "support/quantized.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;
using QuantizeA = DeviceTest;

Factors quantizing(DType a) { return {{a}, blockwise_factors().b, Math::ieee, {{1, 128}}}; }

// B is the identity, so D is what A's codes stand for, rounded once.
TEST_F(QuantizeA, GivesTheCodesOfQuantizeOverTheWholeRange) {
  constexpr std::int64_t rows = 13;
  constexpr std::int64_t depth = 648;
  for (const DType type : {bf16, f16}) {
    GemmCase problem({.m = rows, .n = depth, .k = depth, .factors = quantizing(type), .d_type = f32});
    Random random(3);
    problem.a.values.fill([&](Index at) {
      const int exponent = type == f16 ? 3 * static_cast<int>(at.row) - 22 : 15 * static_cast<int>(at.row) - 70;
      return at.row == 5 && at.column < 128 ? 0 : std::ldexp(random.uniform(-2, 2), exponent);
    });
    problem.b.values.fill([](Index at) { return at.row == at.column ? 1 : 0; });
    problem.b.scales->fill(1);
    std::vector<double> expected;
    problem.a.values.for_each([&](Index at) { expected.push_back(problem.a.values.get(at)); });
    round_to_e4m3(expected, depth, {1, 128});

    std::vector<std::string> kernels{""};
    for (const std::string& name : problem.schedules()) {
      if (!name.ends_with("/quantize-first")) kernels.push_back(name);
    }
    for (const std::string& kernel : kernels) {
      problem.reset_output();
      problem.call(problem.options(kernel));
      EXPECT_TRUE(holds(problem.d, [&](Index at) { return expected[at.row * depth + at.column]; })) << kernel;
    }
  }
}

TEST_F(QuantizeA, FewRowsOnHopperAreOneLaunchWithNoScratchMemory) {
  if (!on_gpu() || gpu_info().compute_capability != 90) GTEST_SKIP() << "only Hopper has the kernel";
  const GemmCase problem({.m = 4, .n = 1024, .k = 1024, .factors = quantizing(bf16)});
  const Candidate choice = problem.candidates().front();
  EXPECT_THAT(choice.name, testing::Not(testing::HasSubstr("/quantize-first")));
  EXPECT_EQ(choice.workspace_bytes, 0U);
}

TEST_F(QuantizeA, BlocksOfSeveralRowsStayInsideTheirBatch) {
  Factors factors = quantizing(f32);
  factors.quantize_a = {{4, 32}};
  factors.b.shared = true;
  GemmCase problem(suited_to_types({.m = 6, .n = 16, .k = 64, .factors = factors, .batches = 4, .d_type = f32}));
  ASSERT_TRUE(problem.run());
  const auto in_four_axes = [](const View& view) {
    const Dims& strides = view.strides();
    return View(view.data(), view.dtype(), {2, 2, view.shape()[1], view.shape()[2]},
                {2 * strides[0], strides[0], strides[1], strides[2]}, view.device());
  };
  problem.reset_output();
  gemm(in_four_axes(problem.a.values.view()), problem.b.operand(), in_four_axes(problem.d.view()), problem.options());
  EXPECT_TRUE(problem.check());
}

TEST_F(QuantizeA, HasItsOwnLineInATuningTable) {
  const GemmCase problem({.m = 4, .n = 16, .k = 128, .factors = quantizing(bf16)});
  const std::string last = problem.schedules().back();
  TuningTable table;
  table.record(problem.a.operand(), problem.b.operand(), problem.output(), problem.options(last), 1);
  const TuningTable reopened = TuningTable::parse(table.text());
  EXPECT_THAT(reopened.text(), testing::HasSubstr("quantize_a=e4m3:rows:1x128"));
  GemmOptions options = problem.options();
  options.tuning = &reopened;
  EXPECT_EQ(GemmPlan(problem.a.operand(), problem.b.operand(), problem.output(), options).choice().name, last);
}

TEST_F(QuantizeA, IsRefusedWhereItHasNoMeaning) {
  const auto refused = [](const GemmSpec& spec, Error::Kind kind, std::initializer_list<std::string_view> parts) {
    const GemmCase problem(spec);
    EXPECT_TRUE(throws(kind, parts, [&] { problem.call(problem.options()); }));
  };
  const GemmSpec usual{.m = 4, .n = 16, .k = 256, .factors = quantizing(bf16)};
  GemmSpec spec = usual;
  spec.factors.quantize_a = {{0, 128}};
  refused(spec, Error::Kind::value, {"quantize_a is 0x128", "from 1 to"});
  spec = usual;
  spec.factors.a = blockwise_factors().a;
  refused(spec, Error::Kind::value, {"quantize_a is 1x128", "a has scales already"});
  spec.factors.a = {e4m3};
  refused(spec, Error::Kind::type, {"a is e4m3", "f32, f16 or bf16"});
  spec = usual;
  spec.factors.math = Math::fast;
  refused(spec, Error::Kind::value, {"a has 2 scales along K"});
  refused(grouped(usual, GroupKind::k_ends, {128}), Error::Kind::value, {"quantize_a", "groups along K"});
  spec = grouped(usual, GroupKind::ends, {4});
  spec.factors.quantize_a = {{2, 128}};
  refused(spec, Error::Kind::value, {"quantize_a is 2x128", "one row high"});
}

}  // namespace
}  // namespace estoc::test

// a_rows and d_rows, with and without groups, on the kernels that the planner chooses.
#include <cmath>

#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;

class PickedRowsOfGemm : public DeviceTest {
 protected:
  /// As one product, and with each kind of groups that takes picked rows.
  static void expect_right(GemmSpec spec) {
    spec.m = 37;
    EXPECT_TRUE(GemmCase(spec).run());
    for (const GroupKind kind : {GroupKind::ends, GroupKind::group_ids}) {
      EXPECT_TRUE(GemmCase(grouped(spec, kind, {5, 0, 30}, 4)).run());
    }
  }

  /// With a gather, a scatter and both.
  static void expect_right_picked(GemmSpec spec, const PickSpec& from = {20}, const PickSpec& to = {45}) {
    for (const auto& [gathers, scatters] : {std::pair{true, false}, {false, true}, {true, true}}) {
      spec.a_rows = gathers ? std::optional(from) : std::nullopt;
      spec.d_rows = scatters ? std::optional(to) : std::nullopt;
      expect_right(spec);
    }
  }
};

TEST_F(PickedRowsOfGemm, TheHarnessNoticesRowsThatAreNotPicked) {
  GemmCase problem({.m = 9, .n = 8, .k = 16, .a_rows = {{9}}, .d_rows = {{9}}});
  EXPECT_TRUE(problem.run());
  for (const auto index : {&GemmOptions::a_rows, &GemmOptions::d_rows}) {
    GemmOptions options = problem.options();
    (options.*index).reset();
    EXPECT_FALSE(problem.run(options));
  }
}

TEST_F(PickedRowsOfGemm, NumbersHaveEitherTypeAndAnyStride) {
  const Storage backwards{.offset = 1, .step = 3, .directions = {1, 1, -1}};
  expect_right_picked({.n = 40, .k = 48}, {20, s64}, {45, s32, backwards});
  expect_right_picked({.n = 40, .k = 48}, {20, s32, backwards}, {45, s64, backwards});
}

TEST_F(PickedRowsOfGemm, AGpuTakesANumberThatNamesNoRowAsMinusOne) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU refuses them";
  for (const DType type : {s32, s64}) {
    for (const Factors& factors : {plain_factors(bf16, bf16), blockwise_factors()}) {
      expect_right_picked({.n = 40, .k = 48, .factors = factors}, {20, type, {}, true}, {45, type, {}, true});
    }
  }
}

TEST_F(PickedRowsOfGemm, ARowFromNowhereStillGetsItsEpilogue) {
  expect_right({.n = 40, .k = 48, .c = Addend::separate, .bias = f32, .a_rows = {{0}}});
}

TEST_F(PickedRowsOfGemm, ExtentsMayBeEmptyOrOne) {
  expect_right_picked({.n = 40, .k = 48}, {1}, {1});
  expect_right_picked({.n = 1, .k = 1}, {3}, {0});
  expect_right_picked({.n = 8, .k = 0, .bias = f32});
  expect_right_picked({.n = 0, .k = 16});
  for (const std::int64_t m : {0, 1}) {
    EXPECT_TRUE(GemmCase({.m = m, .n = 8, .k = 16, .a_rows = {{5}}, .d_rows = {{5}}}).run());
  }
}

TEST_F(PickedRowsOfGemm, CIsLaidOutLikeD) {
  expect_right_picked({.n = 24, .k = 32, .d_type = f32, .c = Addend::in_place, .beta = -2});
  expect_right_picked({.n = 24, .k = 32, .c = Addend::separate, .c_storage = by_columns});
  expect_right_picked({.n = 24, .k = 32, .c = Addend::separate, .c_storage = {.directions = {1, 0, 1}}});
}

TEST_F(PickedRowsOfGemm, OperandsHaveAnyTypeAndStrides) {
  expect_right_picked({.n = 19, .k = 21, .factors = {{f16, unaligned}, {f16}}, .d_storage = unaligned});
  expect_right_picked(
      {.n = 19, .k = 21, .factors = {{f64, by_columns}, {f64}}, .d_type = f64, .d_storage = by_columns});
  expect_right_picked({.n = 19, .k = 32, .factors = plain_factors(s8, u8), .d_type = s32});
}

TEST_F(PickedRowsOfGemm, ScalesFollowTheirRows) {
  GemmSpec spec{.n = 24, .k = 272, .factors = blockwise_factors()};
  expect_right_picked(spec);
  spec.a_rows = {20};
  for (const Scaling& scaling : {Scaling{{1, 128}, packed}, Scaling{{3, 128}, {}, {2, 0}}, Scaling{{whole, whole}},
                                 Scaling{.block = {1, 128}, .type = e8m0}}) {
    spec.factors.a.scaling = scaling;
    expect_right(spec);
  }
}

TEST_F(PickedRowsOfGemm, AIsQuantizedBeforeItsRowsArePicked) {
  GemmSpec spec{.n = 24, .k = 272, .factors = {{bf16}, blockwise_factors().b}, .values = Values::inexact};
  spec.factors.quantize_a = {1, 128};
  expect_right_picked(spec);
  spec.m = 37;
  spec.a_rows = {20};
  spec.factors.quantize_a = {8, 128};
  EXPECT_TRUE(GemmCase(spec).run());
}

TEST_F(PickedRowsOfGemm, AnFp8OutputTakesItsScalesAlong) {
  expect_right_picked({.n = 144, .k = 32, .d_type = e4m3});
  expect_right_picked({.n = 288, .k = 32, .d_type = e4m3, .alpha = 0.125, .activation = Activation::geglu});
}

}  // namespace
}  // namespace estoc::test

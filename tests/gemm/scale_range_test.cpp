// Scales whose product is ordinary, though FP32 cannot hold an operand's element times its own scale.
#include <cmath>

#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using ScaleRange = DeviceTest;

constexpr const char* gpu_limit = "a GPU may apply the two f32 scales one after the other, in FP32";

/// One operand's every element and every scale.
struct Magnitudes {
  double value;
  double scale;
};

/// On every kernel, for few and many rows, with B in either order and with the two in either place.
void expect_in_range(DType type, DType scale_type, Magnitudes first, Magnitudes second) {
  constexpr std::int64_t k = 32;
  constexpr std::int64_t n = 64;
  for (const std::int64_t m : {1, 3, 64}) {
    for (const Storage& storage : {by_columns, Storage{}}) {
      if (simulated() && (m == 3 || storage.order == Order::row_major)) continue;
      Factor a({.type = type, .scaling = Scaling{.block = {1, k}, .type = scale_type}}, {m, k}, device());
      Factor b({.type = type, .storage = storage, .scaling = Scaling{.block = {k, 32}, .type = scale_type}}, {k, n},
               device());
      Array d(DType::f32, {m, n});
      for (const auto& [left, right] : {std::pair{first, second}, std::pair{second, first}}) {
        a.values.fill(left.value);
        a.scales->fill(left.scale);
        b.values.fill(right.value);
        b.scales->fill(right.scale);
        for (const Candidate& candidate : gemm_candidates(a.operand(), b.operand(), d.view())) {
          if (!candidate.refusal.empty()) continue;
          d.poison();
          gemm(a.operand(), b.operand(), d.view(), {.kernel = candidate.name});
          EXPECT_TRUE(holds(d, k * left.value * left.scale * right.value * right.scale))
              << candidate.name << " at M = " << m << " with A's scale " << left.scale;
        }
      }
    }
  }
}

TEST_F(ScaleRange, TheLeastAndGreatestE8m0Cancel) {
  expect_in_range(DType::e4m3, DType::e8m0, {1, 0x1p-127}, {1, 0x1p127});
}

TEST_F(ScaleRange, AScaledFp8ElementMayOverflowOrUnderflow) {
  if (on_gpu()) GTEST_SKIP() << gpu_limit;
  expect_in_range(DType::e4m3, DType::f32, {0x1p-9, 0x1p-142}, {448, 0x1p126});
  expect_in_range(DType::e5m2, DType::f32, {0x1p-16, 0x1p-120}, {0x1p15, 0x1p120});
}

TEST_F(ScaleRange, AScaledWideElementMayOverflowOrUnderflow) {
  if (on_gpu()) GTEST_SKIP() << gpu_limit;
  expect_in_range(DType::f16, DType::f32, {0x1p-14, 0x1p-140}, {0x1p15, 0x1p125});
  expect_in_range(DType::bf16, DType::f32, {0x1p-125, 0x1p-30}, {0x1p120, 0x1p30});
  expect_in_range(DType::f32, DType::f32, {0x1p-125, 0x1p-30}, {0x1p120, 0x1p30});
}

TEST_F(ScaleRange, ExtremeRowsAndColumnsLeaveTheRestRight) {
  for (const std::int64_t m : {3, simulated() ? 20 : 600}) {
    GemmCase problem(
        {.m = m, .n = 384, .k = 256, .factors = blockwise_factors(), .d_type = DType::f32, .c = Addend::in_place});
    // Powers of two keep every sum exact. C is in place, so an element that was finished twice would show.
    problem.a.scales->fill([](Index index) { return index.row == 1 ? 0x1p-70 : 1; });
    problem.b.scales->fill([](Index index) { return index.column == 1 ? 0x1p70 : 1; });
    EXPECT_TRUE(problem.run());
  }
}

}  // namespace
}  // namespace estoc::test

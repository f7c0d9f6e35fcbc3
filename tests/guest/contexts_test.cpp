#include "guest/contexts.hpp"

#include "support/errors.hpp"

namespace estoc::test {
namespace {

using Cards = DeviceTest;
using Contexts = DeviceTest;

/// The best candidate of each family of kernels, which opt in to their shared memory in different ways.
void expect_each_family_right(GemmCase& problem) {
  const std::vector<std::string> names = problem.schedules();
  for (const char* family : {"sm90_", "sm80_"}) {
    const auto name = std::ranges::find_if(names, [&](const std::string& each) { return each.starts_with(family); });
    if (name != names.end()) {
      EXPECT_TRUE(problem.run(problem.options(*name))) << *name;
    }
  }
  EXPECT_TRUE(problem.run());
}

TEST_F(Cards, OneBeforeSm80IsRefusedByName) {
  const bool supported = gpu_info().compute_capability >= 80;
  EXPECT_EQ(has_kernels_for(device()), supported);
  EXPECT_TRUE(has_kernels_for(Device::cpu()));
  GemmCase problem({8, 8, 16});
  if (supported) {
    load_kernels(device());
    EXPECT_TRUE(problem.run());
    return;
  }
  EXPECT_TRUE(
      throws(Error::Kind::device, {"gemm: cuda:0", "no kernel for a GPU before sm_80"}, [&] { problem.call({}); }));
  EXPECT_TRUE(throws(Error::Kind::device, {"load_kernels: cuda:0", "before sm_80"}, [] { load_kernels(device()); }));
}

TEST_F(Contexts, TheCallersOwnStaysCurrentAndHasItsOwnKernels) {
  GemmCase in_primary(needing_a_copy());
  expect_each_family_right(in_primary);
  on_a_new_thread([] {
    // The second may have the handle of the first.
    for (int round = 0; round < 2; ++round) {
      const OwnContext own;
      GemmCase problem(needing_a_copy());
      expect_each_family_right(problem);
      EXPECT_EQ(current_context(), own.handle);
    }
  });
  expect_each_family_right(in_primary);
}

TEST_F(Contexts, ACallOnAnotherGpuGivesTheCallersOwnBack) {
  if (gpu_count() < 2) GTEST_SKIP() << "there is only one GPU";
  on_a_new_thread([] {
    const OwnContext own;
    GemmCase problem(needing_a_copy(), Device::cuda(1));
    EXPECT_TRUE(problem.run());
    EXPECT_EQ(current_context(), own.handle);
  });
}

TEST_F(Contexts, AGreenOneStaysCurrentAndSizesTheGrid) {
  const std::int64_t side = simulated() ? 192 : 1024;
  GemmCase problem({side, side, 128});
  const auto estimate = [&](const std::string& kernel) {
    return GemmPlan(problem.a.operand(), problem.b.operand(), problem.output(), problem.options(kernel))
        .choice()
        .estimated_microseconds;
  };
  const std::vector<std::string> names = problem.schedules();
  const std::string portable =
      *std::ranges::find_if(names, [](const std::string& name) { return name.starts_with("sm80_"); });
  const double whole_gpu_time = estimate({});
  const double whole_gpu_portable_time = estimate(portable);
  const GemmPlan plan(problem.a.operand(), problem.b.operand(), problem.output());
  const bool has_clusters = gpu_info().compute_capability >= 90;
  {
    const GreenContext green(simulated() ? 2 : 16);
    ASSERT_LT(green.sm_count, gpu_info().sm_count);
    on_a_new_thread([&] {
      make_current(green.handle);
      EXPECT_TRUE(problem.run());
      EXPECT_EQ(current_context(), green.handle);
    });
    // This thread has already planned the problem for the whole GPU.
    EXPECT_GT(estimate({}), whole_gpu_time);
    EXPECT_GT(estimate(portable), whole_gpu_portable_time);
    if (has_clusters) {
      EXPECT_EQ(max_active_clusters({}), green.sm_count);
    }
    expect_each_family_right(problem);
    problem.reset_output();
    plan.run();
    EXPECT_TRUE(problem.check());
    EXPECT_EQ(current_context(), green.handle);
  }
  EXPECT_EQ(estimate({}), whole_gpu_time);
  if (has_clusters) {
    EXPECT_EQ(max_active_clusters({}), gpu_info().sm_count);
  }
}

}  // namespace
}  // namespace estoc::test

// Random calls with every option. Whatever a call must not read is NaN.
#include "attention_case.hpp"
#include "support/draw.hpp"
#include "support/entries.hpp"

namespace estoc::test {
namespace {

class AttentionEntry : public DeviceTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped() && !runs_here(GetParam())) GTEST_SKIP() << "this machine cannot run it";
  }

  /// A kernel's two types run the same code, so they draw different cases.
  template <class Check>
  static void for_each_case(bool is_for_training, Check check) {
    const KernelLimits kernel(GetParam());
    const int usual = kernel.type                                           ? (simulated() ? 8 : 40)
                      : simulated() || kernel.name.starts_with("reference") ? 60
                                                                            : 200;
    for (const std::int64_t number : fuzz_cases(usual)) {
      Random random(number << 16 |
                    (kernel.head_size + kernel.tile_rows + kernel.step_tokens + (kernel.type == DType::f16 ? 1 : 0)));
      AttentionCase drawn(random, kernel, is_for_training);
      ASSERT_TRUE(check(drawn)) << "case " << number;
    }
  }
};

class RandomAttention : public AttentionEntry {};

TEST_P(RandomAttention, IsRightInEveryElement) {
  for_each_case(false, [](AttentionCase& drawn) { return drawn.run_forward(); });
}

class RandomGradients : public AttentionEntry {};

TEST_P(RandomGradients, AreRightInEveryElement) {
  for_each_case(true, [](AttentionCase& drawn) {
    const testing::AssertionResult forward = drawn.run_forward();
    return forward ? drawn.run_backward() : forward;
  });
}

INSTANTIATE_TEST_SUITE_P(Each, RandomAttention, testing::ValuesIn(entries_for("attention")), name_of_test);
INSTANTIATE_TEST_SUITE_P(Each, RandomGradients, testing::ValuesIn(entries_for("attention_backward")), name_of_test);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RandomAttention);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RandomGradients);

}  // namespace
}  // namespace estoc::test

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
    const std::string unit = cpu_info().vector_unit;
    if ((GetParam().ends_with("avx512") && unit != "avx512") || (GetParam().ends_with("avx2") && unit == "portable")) {
      GTEST_SKIP() << "this CPU lacks the vector unit";
    }
  }

  static std::vector<std::int64_t> cases() {
    return fuzz_cases(simulated() || GetParam().starts_with("reference") ? 60 : 200);
  }
};

class RandomAttention : public AttentionEntry {};

TEST_P(RandomAttention, IsRightInEveryElement) {
  for (const std::int64_t number : cases()) {
    Random random(number);
    ASSERT_TRUE(AttentionCase(random, false).run_forward(GetParam())) << "case " << number;
  }
}

class RandomGradients : public AttentionEntry {};

TEST_P(RandomGradients, AreRightInEveryElement) {
  for (const std::int64_t number : cases()) {
    Random random(number);
    AttentionCase drawn(random, true);
    ASSERT_TRUE(drawn.run_forward({})) << "case " << number;
    ASSERT_TRUE(drawn.run_backward(GetParam())) << "case " << number;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, RandomAttention, testing::ValuesIn(entries_for("attention")), name_of_test);
INSTANTIATE_TEST_SUITE_P(Each, RandomGradients, testing::ValuesIn(entries_for("attention_backward")), name_of_test);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RandomAttention);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RandomGradients);

}  // namespace
}  // namespace estoc::test

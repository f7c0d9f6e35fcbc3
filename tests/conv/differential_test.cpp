// Random calls of all three passes, with every option, on each kernel. Whatever a call must not read is NaN.
#include "conv_case.hpp"
#include "support/draw.hpp"
#include "support/entries.hpp"

namespace estoc::test {
namespace {

class RandomConv : public DeviceTest, public testing::WithParamInterface<std::string> {};

TEST_P(RandomConv, IsRightInEveryElement) {
  const std::string& kernel = GetParam();
  if (!runs_here(kernel)) GTEST_SKIP() << "this machine cannot run it";
  std::uint64_t seed = 0;
  for (const char letter : kernel) seed = seed * 131 + letter;
  for (const std::int64_t number : fuzz_cases(!simulated() ? 100 : kernel.starts_with("sm90") ? 4 : 12)) {
    Random random(seed + number);
    for (int draws = 0;; ++draws) {
      ASSERT_LT(draws, 1000) << "the kernel refuses all that is drawn for it";
      ConvCase drawn(random, kernel);
      if (!drawn.choose_schedule()) continue;
      ASSERT_TRUE(drawn.run()) << "case " << number;
      break;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, RandomConv, testing::ValuesIn(entries_for("conv")), name_of_test);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RandomConv);

}  // namespace
}  // namespace estoc::test

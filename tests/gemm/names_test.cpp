// A name that was saved when its kernel had another number of stages.
#include "support/errors.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

class SavedName : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped() && gpu_info().compute_capability != 90) GTEST_SKIP() << "these kernels need Hopper";
  }

  static std::string chosen(const GemmOptions& options, const GemmSpec& spec = {16, 64, 512, blockwise_factors()}) {
    const GemmCase problem(spec);
    return GemmPlan(problem.a.operand(), problem.b.operand(), problem.d.view(), options).choice().name;
  }
};

TEST_F(SavedName, StandsForTheKernelWithTheNearestStageCount) {
  EXPECT_EQ(chosen({.kernel = "sm90_e4m3_128x256_s3"}), "sm90_e4m3_128x256_s4");
  EXPECT_EQ(chosen({.kernel = "sm90_e4m3_64x16_s4_swap/split2"}), "sm90_e4m3_64x16_s5_swap/split2");
  EXPECT_EQ(chosen({.kernel = "sm90_e4m3_64x16_s10_swap"}), "sm90_e4m3_64x16_s9_swap");
  EXPECT_TRUE(throws(Error::Kind::value, {"is not a GEMM"}, [] { chosen({.kernel = "sm90_e4m3_128x248_s4"}); }));
  EXPECT_TRUE(throws(Error::Kind::value, {"is not a GEMM"}, [] { chosen({.kernel = "sm90_e4m3_128x256_s"}); }));
  EXPECT_TRUE(throws(Error::Kind::value, {"is not a GEMM"}, [] { chosen({.kernel = "sm90_s9_128x128_s6"}); }));
}

TEST_F(SavedName, IsFollowedInATuningTable) {
  const std::string current = "sm90_e4m3_128x256_s4";
  const GemmCase problem({16, 64, 512, blockwise_factors()});
  TuningTable table;
  table.record(problem.a.operand(), problem.b.operand(), problem.d.view(), {.kernel = current}, 1);
  std::string text = table.text();
  table = TuningTable::parse(text.replace(text.find(current), current.size(), "sm90_e4m3_128x256_s5"));
  EXPECT_TRUE(table.warnings().empty());
  EXPECT_NE(chosen({}), current);
  EXPECT_EQ(chosen({.tuning = &table}), current);
}

}  // namespace
}  // namespace estoc::test

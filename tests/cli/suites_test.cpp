// Which cases the benchmark's suites and random draws hold.
#include <gmock/gmock.h>

#include <set>

#include "bench/named_case.hpp"
#include "bench/plain_read.hpp"
#include "bench/regimes.hpp"
#include "bench/suites.hpp"

namespace estoc::cli {
namespace {

using testing::AllOf;
using testing::Contains;

TEST(Regimes, DrawEveryWideTypeAndOrderUnderNamesThatCanBeReadBack) {
  const std::vector<std::string> all{"all"};
  std::set<std::string> suites;
  std::set<std::string> kinds;
  std::set<std::string> names;
  for (const Case& drawn : regime_cases(all, 700, 1, {})) {
    EXPECT_EQ(named_case(drawn.name, {}).name, drawn.name);
    suites.insert(drawn.suite);
    kinds.insert(drawn.type + drawn.name.substr(drawn.name.rfind(':')));
    names.insert(drawn.name);
  }
  EXPECT_EQ(suites.size(), 7);
  EXPECT_EQ(kinds.size(), 5 * 4);
  EXPECT_GT(names.size(), 690);
  const std::vector<std::string> one{"tall"};
  for (const Case& drawn : regime_cases(one, 5, 1, {})) EXPECT_THAT(names, Contains(drawn.name));
  for (const Case& drawn : regime_cases(one, 5, 2, {})) EXPECT_FALSE(names.contains(drawn.name));
}

TEST(Suites, HoldTheirCases) {
  const auto names = [](const std::string& suite) {
    std::vector<std::string> found;
    for (const Case& member : select_cases({.suites = {suite}, .device = "cpu"})) found.push_back(member.name);
    return found;
  };
  EXPECT_THAT(names("fp8-decode"), AllOf(testing::SizeIs(28), Contains("1x576x7168"), Contains("128x7168x2048")));
  EXPECT_EQ(names("fp8-decode-between"), names("fp8-decode"));
  EXPECT_THAT(names("fp8-layer"), AllOf(testing::SizeIs(14), testing::IsSubsetOf(names("fp8-decode"))));
  EXPECT_THAT(names("narrow-decode"),
              AllOf(testing::SizeIs(16), Contains("u4:1x28672x4096"), Contains("s4a8:16x4096x14336")));
  EXPECT_THAT(names("narrow-prefill"),
              AllOf(testing::SizeIs(28), Contains("u4:64x4096x4096"), Contains("nvfp4:4096x6144x4096")));
  EXPECT_THAT(names("sparse"),
              AllOf(testing::SizeIs(14), Contains("bf16:16x6144x4096"), Contains("e4m3:8192x8192x8192")));
  EXPECT_THAT(names("cpu-narrow"), Contains("u4:1x14336x4096"));
  EXPECT_THAT(names("ordinary"),
              AllOf(testing::SizeIs(38), Contains("f32:100000x4x4x4:nn"), Contains("tf32:64x64x1000000:tn")));
  EXPECT_THAT(names("fp8-prefill"), AllOf(testing::SizeIs(16), Contains("4096x4096x7168"), Contains("8192x8192x8192")));
  EXPECT_THAT(names("bf16"), AllOf(testing::SizeIs(19), Contains("4096x4096x4096"), Contains("32x4096x14336")));
  EXPECT_THAT(names("cpu"), AllOf(testing::SizeIs(12), Contains("1x4096x4096"), Contains("e4m3:1x4096x4096")));
  EXPECT_THAT(names("coverage"),
              AllOf(testing::SizeIs(46), Contains("bf16:4095x4097x4099"), Contains("bf16:512x128x128x128"),
                    Contains("tf32:4096x4096x4096"), Contains("e4m3:4096x4096x4096:64x256x128")));
  EXPECT_THAT(names("moe-contiguous"),
              AllOf(testing::SizeIs(6), Contains("4x8192x4096x7168"), Contains("32x256x7168x2048")));
  EXPECT_THAT(names("moe-masked"), AllOf(testing::SizeIs(6), Contains("32x4x4096x7168"), Contains("8x128x7168x2048")));
  EXPECT_THAT(names("moe-skewed"), AllOf(testing::SizeIs(12), Contains("e4m3:256x8x7168x2048:half-empty")));
  EXPECT_THAT(names("experts"),
              AllOf(testing::SizeIs(20), Contains("fp8:16x128x8x2048x768:78"), Contains("mxfp4:16x32x4x7168x2048:31")));
  EXPECT_THAT(names("experts-bf16"), AllOf(testing::SizeIs(10), Contains("bf16:8192x32x4x7168x2048:32")));
  EXPECT_THAT(names("attention"), AllOf(testing::SizeIs(23), Contains("16x1024x32/32x64/64"),
                                        Contains("1x16384x8/8x256/256:causal"), Contains("128x197x12/12x64/64")));
  EXPECT_THAT(names("attention-decode"),
              AllOf(testing::SizeIs(20), Contains("1x65536x8/1x128/128"), Contains("64x8192x32/8x128/128:ragged"),
                    Contains("64x4096x128/1x576/512"), Contains("prompts"), Contains("16x4096x32/8x128/128:e4m3")));
  EXPECT_THAT(names("attention-backward"), AllOf(testing::SizeIs(8), Contains("2x8192x16/16x128/128:causal")));
  EXPECT_THAT(names("conv"), AllOf(testing::SizeIs(45), Contains("128x224x224x3:64:r7s2:dgrad"),
                                   Contains("128x28x28x256:256:r3s1g32:wgrad")));
  EXPECT_THAT(names("quantize"), AllOf(testing::SizeIs(10), Contains("bf16:8192x7168:1x128")));
  EXPECT_THAT(names("reduce"), AllOf(testing::SizeIs(17), Contains("f32:268435456:0"), Contains("bf16:16777216x16:1"),
                                     Contains("f32:64x256x128x128:0+2+3"), Contains("bf16:64x128x128x256:1+2")));
}

TEST(Suites, APlainReadTakesEachWordOnce) {
  std::vector<std::uint64_t> words;
  words.reserve(61);
  for (int bit = 0; bit < 61; ++bit) words.push_back(std::uint64_t{1} << bit);
  for (const int threads : {1, 2, 7}) EXPECT_EQ(read_in_threads(words, threads), (std::uint64_t{1} << 61) - 1);
}

TEST(Suites, RandomShapesFollowTheirSeedAndSpanM) {
  const std::vector<GemmShape> shapes = random_shapes(1000, 7, {DType::e4m3});
  EXPECT_TRUE(shapes == random_shapes(1000, 7, {DType::e4m3}));
  EXPECT_FALSE(shapes == random_shapes(1000, 8, {DType::e4m3}));
  int few_rows = 0;
  int odd = 0;
  for (const GemmShape& shape : shapes) {
    EXPECT_TRUE(shape.m >= 1 && shape.m <= 8192 && shape.objection().empty()) << shape.name();
    few_rows += shape.m <= 90 ? 1 : 0;
    odd += static_cast<int>(shape.m % 2);
  }
  EXPECT_NEAR(few_rows, 500, 70);
  EXPECT_NEAR(odd, 500, 100);
}

}  // namespace
}  // namespace estoc::cli

// Which kind of kernel the planner takes for each kind of call, and what it does when scratch memory is short.
#include "fixture.hpp"

namespace estoc::test {
namespace {

using enum DType;

class AttentionPlanner : public AttentionTest {
 protected:
  void SetUp() override {
    AttentionTest::SetUp();
    if (!IsSkipped() && (!on_gpu() || gpu_info().compute_capability != 90)) GTEST_SKIP() << "it needs Hopper";
  }

  /// One sequence of 8 heads on one KV head.
  std::string choice(std::int64_t queries, std::int64_t keys, DType of_cache, const AttentionOptions& options = {}) {
    const Dims of_q{1, queries, 8, 128};
    const View k = empty(of_cache, {1, keys, 1, 128});
    return attention_candidates(empty(bf16, of_q), k, k, empty(bf16, of_q), options).front().name;
  }
};

TEST_F(AttentionPlanner, PromptsTakeWgmmaUnlessOnlyMmaSyncCanServeThem) {
  EXPECT_TRUE(choice(1024, 1024, bf16).starts_with("sm90_attention_bf16_d128"));
  EXPECT_TRUE(choice(1024, 1024, e4m3).starts_with("sm80_attention_bf16_d128_128x"));
  EXPECT_TRUE(choice(1024, 1024, bf16, {.mask = filled(u8, {1024})}).starts_with("sm80_attention_bf16_d128_128x"));
}

TEST_F(AttentionPlanner, OneQuerySharesItsKeysAmongSms) {
  EXPECT_TRUE(choice(1, 1024, bf16).starts_with("sm80_attention_bf16_d128_16x128/split"));
  EXPECT_NE(choice(1, 32768, bf16).find('/'), std::string::npos);
}

TEST_F(AttentionPlanner, AnEmptyWorkspaceLeavesAKernelOnTheTensorCores) {
  for (const std::int64_t queries : {1, 1024}) {
    const std::string name =
        choice(queries, 8192, bf16, {.causal = Causal::bottom_right, .workspace = std::span<std::byte>()});
    EXPECT_TRUE(name.starts_with("sm") && !name.ends_with("stream-k")) << name;
  }
}

}  // namespace
}  // namespace estoc::test

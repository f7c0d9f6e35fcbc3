// A cache of more than 2^32 elements.
#include <estoc/numeric/floats.hpp>

#include "fixture.hpp"
#include "support/memory.hpp"

namespace estoc::test {
namespace {

using AttentionLarge = AttentionTest;

TEST_F(AttentionLarge, APageFarIntoThePoolIsNotTakenForTheFirst) {
  if (memory_bytes() < 10 * gigabyte) GTEST_SKIP() << "it needs 10 GB";
  constexpr std::int64_t pages = 262145;
  constexpr std::int64_t page_elements = std::int64_t{32} * 512;
  Buffer pool(device(), pages * page_elements * sizeof(bf16));
  const auto fill = [&](std::int64_t page, float value) {
    const std::vector<bf16> elements(page_elements, bf16(value));
    pool.copy_from_host(elements.data(), page_elements * sizeof(bf16), page * page_elements * sizeof(bf16));
  };
  fill(0, 7);
  const View k(pool.data(), DType::bf16, {pages, 32, 1, 512}, device());
  const View q = filled(DType::bf16, {1, 1, 1, 512}, {0});
  const Tensor o = empty(DType::bf16, q.shape());
  for (const std::int64_t page : {131072, 262144}) {
    fill(page, 1);
    const AttentionOptions given{.k_lengths = filled(DType::s32, {1}, {32}),
                                 .page_table = filled(DType::s32, {1, 1}, {static_cast<double>(page)})};
    for_each_candidate(attention_candidates(q, k, k, o, given), 512, given, [&](const AttentionOptions& options) {
      o.rows.poison();
      attention(q, k, k, o, options);
      EXPECT_TRUE(holds(o.rows, 1));
    });
  }
}

}  // namespace
}  // namespace estoc::test

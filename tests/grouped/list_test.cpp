#include "support/errors.hpp"
#include "support/gemm_case.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;
using List = DeviceTest;

/// Items of several types and shapes, some of them empty, and some with C, a bias or awkward storage.
std::deque<GemmCase> mixed_items(int count, const std::vector<Factors>& families, const GemmSpec& shared = {}) {
  Random random(count);
  std::deque<GemmCase> cases;
  for (int item = 0; item < count; ++item) {
    GemmSpec spec = shared;
    spec.factors = families[item % families.size()];
    spec.m = item % 23 == 7 ? 0 : random.between(1, item % 8 == 0 ? 150 : 40);
    spec.n = 8 * random.between(1, item % 8 == 1 ? 34 : 9);
    spec.k = item % 23 == 11 ? 0 : 16 * random.between(1, 10);
    if (item % 13 == 5) spec.batches = 2;
    if (item % 7 == 6) spec.d_storage = unaligned;
    if (item % 3 == 1) spec.bias = f32;
    if (item % 4 == 2) spec.c = random.pick({Addend::separate, Addend::in_place});
    if (!is_fp8(spec.d_type)) spec.d_type = random.pick({bf16, bf16, f16, f32});
    spec.seed = random.bits();
    cases.emplace_back(suited_to_types(spec));
  }
  return cases;
}

const std::vector<Factors> many_types{blockwise_factors(), plain_factors(bf16, bf16), plain_factors(f16, f16),
                                      plain_factors(s8, u8), plain_factors(f32, f32)};

TEST_F(List, TakesItemsOfMixedTypes) {
  for (const int count : {0, 1, 3, 60}) {
    std::deque<GemmCase> cases = mixed_items(count, many_types);
    EXPECT_TRUE(run_list(cases));
  }
}

TEST_F(List, TakesMoreItemsOfOneTypeThanOneLaunchHasRoomFor) {
  for (const Factors& factors : {many_types[0], many_types[1]}) {
    std::deque<GemmCase> cases =
        mixed_items(simulated() ? 100 : 300, {factors}, {.alpha = 0.5, .activation = Activation::relu});
    EXPECT_TRUE(run_list(cases));
  }
}

TEST_F(List, TakesSwigluAndFp8Outputs) {
  std::deque<GemmCase> cases =
      mixed_items(4, {many_types[0], many_types[1]}, {.d_type = e4m3, .activation = Activation::swiglu});
  EXPECT_TRUE(run_list(cases));
}

TEST_F(List, KeepsItemsThatWereMadeFromTemporaries) {
  GemmCase problem({48, 24, 32, blockwise_factors()});
  std::vector<GemmItem> items;
  for (std::int64_t row = 0; row < 48; row += 16) {
    items.push_back({problem.a.operand().scaled()->slice(0, row, row + 16), problem.b.operand(),
                     problem.d.view().slice(0, row, row + 16)});
  }
  problem.reset_output();
  gemm_list(items);
  EXPECT_TRUE(problem.check());
}

TEST_F(List, WritesNothingIfALaterItemIsBad) {
  GemmCase good({16, 24, 32});
  const GemmCase other({16, 24, 48});
  const View d = good.d.view();
  const View other_d = other.d.view();
  const GemmItem first{good.a.operand(), good.b.operand(), d};
  const std::pair<GemmItem, const char*> seconds[] = {{{good.a.operand(), other.b.operand(), other_d}, "as many rows"},
                                                      {{other.a.operand(), other.b.operand(), d}, "overlap"}};
  for (const auto& second : seconds) {
    EXPECT_TRUE(throws(Error::Kind::value, {"gemm_list: items[", second.second}, [&] {
      gemm_list(std::array{first, second.first});
    }));
    EXPECT_TRUE(holds_within(good.d, [](Index /*at*/) { return unwritten; }));
  }
}

}  // namespace
}  // namespace estoc::test

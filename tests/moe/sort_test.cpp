// sort_by_expert, against the standard library's stable sort.
#include <algorithm>

#include "support/draw.hpp"
#include "support/picked_rows.hpp"
#include "support/workspace.hpp"

namespace estoc::test {
namespace {

using enum DType;

struct SortSpec {
  std::int64_t tokens = 0;
  std::int64_t k = 0;
  std::int64_t experts = 0;
  std::int64_t busy = experts;  // The ids that name an expert name one of the last so many.
  int strays_in_eight = 1;      // The share of ids that name none.
  DType type = s32;
  std::int64_t first_expert = 0;
  int max_sms = 0;
  Storage storage{};
};

class SortByExpert : public DeviceTest {
 protected:
  testing::AssertionResult sorts(const SortSpec& spec) {
    const std::int64_t end = spec.first_expert + spec.experts;
    std::vector<std::pair<std::int64_t, std::int64_t>> slots;  // Each that names an expert, after that expert.
    Array ids(spec.type, {spec.tokens, spec.k}, spec.storage);
    ids.fill([&](Index at) {
      if (spec.experts == 0 || random.between(1, 8) <= spec.strays_in_eight) {
        return static_cast<double>(random.one_in(3) ? spec.first_expert - 1 : any_stray_number(random, spec.type, end));
      }
      const std::int64_t id = random.between(end - spec.busy, end - 1);
      slots.emplace_back(id - spec.first_expert, ids.position(at));
      return static_cast<double>(id);
    });
    std::ranges::sort(slots);
    std::vector<double> rows(ids.size(), -1);
    for (std::size_t row = 0; row < slots.size(); ++row) rows[slots[row].second] = static_cast<double>(row);

    Array ends(s32, {spec.experts}, spec.storage);
    Array tokens(s32, {ids.size()}, spec.storage);
    Array positions(s32, {spec.tokens, spec.k}, spec.storage);
    const SortedSlots out{ends.view(), tokens.view(), positions.view()};
    SortByExpertOptions options{.first_expert = spec.first_expert, .max_sms = spec.max_sms};
    const std::vector<Candidate> candidates = sort_by_expert_candidates(ids.view(), out, options);
    scratch_bytes = candidates.empty() ? 0 : candidates.front().workspace_bytes;
    Workspace workspace(scratch_bytes);
    if (random.one_in(2)) options.workspace = workspace.span();
    sort_by_expert(ids.view(), out, options);

    const auto end_of = [&](Index at) {
      return static_cast<double>(std::ranges::upper_bound(slots, std::pair{at.column, INT64_MAX}) - slots.begin());
    };
    const auto token_of = [&](Index at) {
      const std::int64_t token = at.column < std::ssize(slots) ? slots[at.column].second / spec.k : -1;
      return static_cast<double>(token);
    };
    for (testing::AssertionResult result :
         {holds(ends, end_of) << " in ends", holds(tokens, token_of) << " in tokens",
          holds(positions, [&](Index at) { return rows[ids.position(at)]; }) << " in positions",
          workspace.guards_intact() << " in the workspace"}) {
      if (!result) {
        return result << "\n  of " << spec.tokens << "x" << spec.k << " " << name_of(spec.type) << " ids, "
                      << spec.storage << ", for " << spec.experts << " experts from " << spec.first_expert
                      << ", max_sms " << spec.max_sms;
      }
    }
    return testing::AssertionSuccess();
  }

  Random random{1};
  std::size_t scratch_bytes = 0;  // Of the last sort. A GPU needs some just when it has several CTAs.
};

TEST_F(SortByExpert, FewSlotsTakeOneCta) {
  for (const std::int64_t tokens : {1, 3, 4, 5, 64, 255, 256}) {
    EXPECT_TRUE(sorts({tokens, 8, 128}));
    EXPECT_EQ(scratch_bytes, 0);
  }
}

TEST_F(SortByExpert, ManySlotsTakeSeveralCtasUpToMaxSms) {
  for (const int max_sms : {0, 3, 1}) {
    EXPECT_TRUE(sorts({.tokens = 1001, .k = 6, .experts = 40, .max_sms = max_sms}));
    EXPECT_EQ(scratch_bytes > 0, on_gpu() && max_sms != 1);
  }
  EXPECT_TRUE(sorts({simulated() ? 4200 : 100'000, 8, 256}));
}

TEST_F(SortByExpert, ThereMayBeAnyNumberOfExperts) {
  for (const std::int64_t experts : {0, 1, 2, 31, 32, 33, 512, 513, 1000, 4097, 8192}) {
    for (const std::int64_t tokens : {5, 300})
      EXPECT_TRUE(sorts({.tokens = tokens, .k = 3, .experts = experts, .max_sms = 2}));
  }
}

TEST_F(SortByExpert, ThereMayBeNoSlots) {
  for (const std::int64_t experts : {0, 5}) {
    EXPECT_TRUE(sorts({0, 2, experts}));
    EXPECT_TRUE(sorts({2, 0, experts}));
  }
}

TEST_F(SortByExpert, AllIdsMayNameOneExpertOrNone) {
  for (const std::int64_t tokens : {50, 1500}) {
    EXPECT_TRUE(sorts({.tokens = tokens, .k = 2, .experts = 64, .busy = 1, .strays_in_eight = 0}));
    EXPECT_TRUE(sorts({.tokens = tokens, .k = 2, .experts = 64, .strays_in_eight = 8, .type = s64}));
  }
}

TEST_F(SortByExpert, ExpertsMayStartAtAnyId) {
  EXPECT_TRUE(sorts({.tokens = 40, .k = 4, .experts = 16, .first_expert = 48}));
  EXPECT_TRUE(sorts({.tokens = 40, .k = 4, .experts = 16, .type = s64, .first_expert = std::int64_t{1} << 40}));
}

TEST_F(SortByExpert, RandomSortsAreRightInEveryElement) {
  for (const std::int64_t number : fuzz_cases(simulated() ? 30 : 200)) {
    random = Random(number);
    ASSERT_TRUE(sorts({.tokens = any_extent(random, 700),
                       .k = random.between(1, 9),
                       .experts = any_extent(random, 600),
                       .strays_in_eight = random.pick({0, 1, 7}),
                       .type = random.pick({s32, s64}),
                       .first_expert = random.pick({0, 9}),
                       .max_sms = random.pick({0, 0, 2, 7}),
                       .storage = any_output_storage(random)}))
        << "case " << number;
  }
}

}  // namespace
}  // namespace estoc::test

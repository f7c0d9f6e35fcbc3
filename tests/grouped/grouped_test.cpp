// What is promised of every row of a grouped product, beyond the sums that each entry is tested on.
#include <algorithm>
#include <cmath>

#include "support/errors.hpp"
#include "support/gemm_case.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;
using enum GroupKind;
using Grouped = DeviceTest;

const Factors usual_factors[] = {blockwise_factors(), plain_factors(bf16, bf16)};

TEST_F(Grouped, TheHarnessNoticesAWrongCodeAWrongScaleAndAWrittenRowOfPadding) {
  GemmCase problem(grouped({.n = 64, .k = 32, .d_type = e4m3, .activation = Activation::swiglu}, ends, {2, 3}, 1));
  const auto notices = [&](Array& array, Index at, double (*change)(double)) {
    EXPECT_TRUE(problem.run());
    array.set(at, change(array.get(at)));
    array.upload();
    return !problem.check();
  };
  EXPECT_TRUE(notices(problem.d, {0, 4, 31}, [](double code) { return code == 0 ? 1 : code / 2; }));
  EXPECT_TRUE(notices(*problem.d_scales, {0, 4, 0}, [](double scale) { return scale * 1.0001; }));
  EXPECT_TRUE(notices(problem.d, {0, 5, 0}, [](double /*poison*/) { return 0.0; }));
  EXPECT_TRUE(notices(*problem.d_scales, {0, 5, 0}, [](double /*poison*/) { return std::nan(""); }));
}

TEST_F(Grouped, ManyExpertsWithSkewedCountsAndHalfOfThemEmpty) {
  Random random(1);
  std::vector<std::int32_t> sizes(256);
  for (std::size_t group = 0; group < sizes.size(); ++group) {
    // The empty ones come both singly and in a long run.
    if (group >= 192 || (group >= 64 && group % 2 == 1)) sizes[group] = static_cast<std::int32_t>(random.between(1, 4));
  }
  sizes[65] = 70;
  for (const Factors& factors : usual_factors) {
    for (const GroupKind kind : {ends, group_ids, counts}) {
      const GemmSpec spec{.n = simulated() ? 8 : 136,
                          .k = simulated() ? 16 : 144,
                          .factors = factors,
                          .bias = f32,
                          .bias_per_group = true};
      EXPECT_TRUE(GemmCase(grouped(spec, kind, sizes, 5)).run());
    }
  }
}

TEST_F(Grouped, NoRowsAtAllAndNoGroupsAtAll) {
  for (const Factors& factors : usual_factors) {
    for (const GroupKind kind : {ends, group_ids, counts, k_ends}) {
      for (const std::vector<std::int32_t>& sizes : {std::vector{0, 0, 0}, std::vector<std::int32_t>()}) {
        for (const std::int64_t spare : {0, 130}) {
          EXPECT_TRUE(GemmCase(grouped({24, 40, 48, factors}, kind, sizes, spare)).run());
        }
      }
    }
  }
}

TEST_F(Grouped, ABiasServesEveryGroupOrHasARowForEach) {
  for (const Factors& factors : usual_factors) {
    for (const GroupKind kind : {ends, group_ids, counts, k_ends}) {
      for (const bool per_group : {false, true}) {
        const GemmSpec spec{.m = 24, .n = 40, .k = 48, .factors = factors, .bias = bf16, .bias_per_group = per_group};
        EXPECT_TRUE(GemmCase(grouped(spec, kind, {5, 0, 17})).run());
      }
    }
  }
}

TEST_F(Grouped, NanInPaddingChangesNoBitOfARealRowOrItsScales) {
  for (const DType output : {bf16, e4m3}) {
    const GemmSpec spec{.n = 256,
                        .k = 256,
                        .factors = blockwise_factors(),
                        .d_type = output,
                        .activation = Activation::swiglu,
                        .values = Values::inexact};
    GemmCase problem(grouped(spec, counts, {1, 0, 3, 0, 0, 2, 1, 1}, 61));
    const auto bits = [&] {
      return std::pair{problem.d.bytes(), problem.d_scales ? problem.d_scales->bytes() : std::vector<std::byte>()};
    };
    ASSERT_TRUE(std::isnan(problem.a.values.get({0, 63, 0})) && std::isnan(problem.a.scales->get({0, 63, 0})));
    ASSERT_TRUE(problem.run());
    const auto with_nan = bits();
    for (Array* padded : {&problem.a.values, &*problem.a.scales}) {
      padded->fill([&](Index at) { return std::isnan(padded->get(at)) ? 0 : padded->get(at); });
    }
    ASSERT_TRUE(problem.run());
    EXPECT_TRUE(bits() == with_nan);
  }
}

TEST_F(Grouped, BatchInvariantRowsHaveTheSameBitsWhateverElseIsRouted) {
  for (const Factors& factors : usual_factors) {
    const GemmSpec spec{
        .n = simulated() ? 40 : 264, .k = 1168, .factors = factors, .d_type = f32, .values = Values::inexact};
    GemmCase problem(grouped(spec, ends, {140, 3, 60}));
    GemmOptions options = problem.options();
    options.batch_invariant = true;
    ASSERT_TRUE(problem.run(options));
    for (const auto& [from, to] : {std::pair{136, 145}, {4, 5}, {100, 203}}) {
      const int first = from;
      GroupSpec fewer{.expected_rows = to - first};
      for (const std::int32_t end : problem.spec.groups->numbers)
        fewer.numbers.push_back(std::clamp(end, first, to) - first);
      const GroupNumbers numbers(fewer);
      const Operand a = problem.a.operand();
      Array part(f32, {to - first, spec.n});
      if (a.scaled() != nullptr) {
        grouped_gemm(a.scaled()->slice(0, first, to), problem.b.operand(), part.view(), numbers.groups(), options);
      } else {
        grouped_gemm(a.data().slice(0, first, to), problem.b.operand(), part.view(), numbers.groups(), options);
      }
      EXPECT_TRUE(holds(part, [&](Index at) { return problem.d.get({0, first + at.row, at.column}); })) << problem.spec;
    }
  }
}

TEST_F(Grouped, AWrongGuessOfTheRowsChangesNoResult) {
  for (const Factors& factors : usual_factors) {
    for (const std::int64_t guess : {1, 16, 100'000}) {
      GemmSpec spec = grouped({.n = 40, .k = 144, .factors = factors}, counts, {150, 0, 2});
      spec.groups->expected_rows = guess;
      EXPECT_TRUE(GemmCase(spec).run());
    }
  }
}

/// 300 rows whose runs of 128 start with these ids, and in which one row then has another.
GroupSpec ids(const std::array<std::int32_t, 3>& runs, std::size_t odd_row, std::int32_t odd_id) {
  GroupSpec spec{group_ids};
  for (int row = 0; row < 300; ++row) spec.numbers.push_back(runs.at(row / 128));
  spec.numbers[odd_row] = odd_id;
  return spec;
}

TEST_F(Grouped, BadNumbersAreClampedOnAGpuAndRefusedOnTheCpu) {
  const std::pair<GroupSpec, const char*> problems[] = {{{counts, {-1, 5, INT32_MIN, 20}}, "counts[0] is -1"},
                                                        {{counts, {3, 21, INT32_MAX, 0}}, "counts[1] is 21"},
                                                        {{ends, {-5, 9, INT32_MIN, 17}}, "ends[0] is -5"},
                                                        {{ends, {12, 4, 15, 14}}, "ends[1] is 4"},
                                                        {{ends, {3, INT32_MAX, 7, INT32_MAX}}, "ends[1] is 2147483647"},
                                                        {ids({4, 3, INT32_MAX}, 1, 4), "group_ids[0] is 4"},
                                                        {ids({-2, INT32_MIN, 1}, 1, 0), "group_ids[0] is -2"},
                                                        {ids({2, 0, 0}, 37, 1), "group_ids[37] is 1"},
                                                        {ids({3, 1, 2}, 128, -1), "group_ids[129] is 1"},
                                                        {{k_ends, {-128, 128, INT32_MIN, 256}}, "k_ends[0] is -128"},
                                                        {{k_ends, {256, 128, 0, 300}}, "k_ends[1] is 128"},
                                                        {{k_ends, {128, INT32_MAX, 5, 301}}, "k_ends[1] is 2147483647"},
                                                        {{k_ends, {5, 100, 129, 7}}, "k_ends["}};
  for (const Factors& factors : usual_factors) {
    for (const auto& [groups, complaint] : problems) {
      GemmCase problem({.m = groups.kind == group_ids ? 300 : 20,
                        .n = 40,
                        .k = groups.kind == k_ends ? 300 : 48,
                        .factors = factors,
                        .batches = 4,
                        .groups = groups});
      if (!on_gpu()) {
        EXPECT_TRUE(throws(Error::Kind::value, {"grouped_gemm: ", complaint, ", but "}, [&] { problem.call({}); }));
        EXPECT_TRUE(holds_within(problem.d, [](Index /*at*/) { return unwritten; }));
        continue;
      }
      std::vector<std::string> schedules = problem.schedules();
      if (simulated() && schedules.size() > 3) schedules.erase(schedules.begin() + 1, schedules.end() - 2);
      for (const std::string& schedule : schedules) ASSERT_TRUE(problem.run(problem.options(schedule)));
    }
  }
}

}  // namespace
}  // namespace estoc::test

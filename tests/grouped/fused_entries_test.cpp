// What Hopper's grouped entries do in their one launch: gather A's rows, apply a gate, and narrow a ragged tile.
#include <algorithm>

#include "support/activations.hpp"
#include "support/draw.hpp"
#include "support/entries.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;
using enum GroupKind;

/// Those with a column-major A take only groups along K, and are left out.
std::vector<std::string> hopper_grouped_entries(std::string_view mark = {}) {
  std::vector<std::string> names = entries_for("gemm");
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with("sm90_") || name.find("_grouped") == std::string::npos ||
           name.find("_am_") != std::string::npos || name.find(mark) == std::string::npos;
  });
  return names;
}

std::vector<Factors> usual_families() {
  std::vector<Factors> families{blockwise_factors(), blockwise_factors(), blockwise_factors(e5m2, e4m3)};
  families[1].a.scaling->storage = packed;
  for (const DType type : {bf16, f16}) {
    families.push_back(plain_factors(type, type));
    families.push_back({{type}, {type}});
    families.push_back({.a = {type}, .b = blockwise_factors().b, .quantize_a = {{1, 128}}});
    for (const Factors& factors :
         {narrow_factors(type, u4, 128, type), narrow_factors(type, s4, 32, f16), narrow_factors(type, e2m1, 32, e8m0),
          narrow_factors(type, e2m1, 16, e4m3), narrow_factors(type, s8, 128, f32), narrow_factors(type, u8, 256, f32),
          Factors{{type}, blockwise_factors().b}}) {
      families.push_back(prepacked(factors));
    }
  }
  return families;
}

class FusedEntry : public DeviceTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped() && gpu_info().compute_capability != 90) GTEST_SKIP() << "these kernels need Hopper";
  }

  /// Whether the entry itself takes the problem, with no wrapper around it.
  static bool fuses(const GemmCase& problem) { return std::ranges::count(problem.schedules(), GetParam()) == 1; }

  /// Those with which it gathers A and applies this activation. The simulator gets a sample that differs from entry to
  /// entry.
  static std::vector<Factors> families(Activation activation, std::size_t sampled) {
    std::vector<Factors> found = usual_families();
    std::erase_if(found, [&](const Factors& factors) {
      return !fuses(
          GemmCase({.m = 1, .n = 32, .k = 144, .factors = factors, .activation = activation, .a_rows = {{1}}}));
    });
    Random random(std::hash<std::string>()(GetParam()) + sampled);
    while (simulated() && found.size() > sampled) found.erase(found.begin() + random.between(0, std::ssize(found) - 1));
    return found;
  }

  static testing::AssertionResult run(GemmSpec spec, const Factors& factors) {
    spec.factors = factors;
    GemmCase problem(suited_to_types(spec));
    if (!fuses(problem)) return testing::AssertionFailure() << GetParam() << " does not fuse " << problem.spec;
    return problem.run(problem.options(GetParam()));
  }

  static Activation plainest_activation() {
    return GetParam().find("_mix_") == std::string::npos ? Activation::none : Activation::swiglu;
  }

  /// The most rows of a group that one tile holds.
  static std::int32_t tile_rows() {
    const std::string& name = GetParam();
    const std::size_t cross = name.find('x', name.find('_', name.find('_') + 1));
    const bool swapped = name.find("_swap") != std::string::npos;
    return std::stoi(name.substr(swapped ? cross + 1 : name.rfind('_', cross) + 1));
  }
};

TEST_P(FusedEntry, GathersTheRowsOfA) {
  GemmSpec spec{.n = 32, .alpha = 0.0625, .activation = plainest_activation()};
  const std::vector<Factors> taken = families(spec.activation, 2);
  ASSERT_FALSE(taken.empty());
  for (const Factors& factors : taken) {
    // Groups start at odd rows, a CTA takes several tiles, and K is more than the stages hold and ends inside a tile.
    spec.k = &factors == &taken.front() ? 1296 : 272;
    spec.max_sms = 1;
    spec.a_rows = {.rows = 50, .garbage = true};
    EXPECT_TRUE(run(grouped(spec, ends, {3, 0, tile_rows() + 7, 18}, 9), factors));
    spec.k = 48;
    spec.a_rows = {.rows = 300, .type = s64, .storage = {.step = 2}, .garbage = true};
    EXPECT_TRUE(run(grouped(spec, group_ids, {0, 130, 5}, 130), factors));
    spec.m = tile_rows() + 1;
    EXPECT_TRUE(run(spec, factors));
  }
}

GemmSpec any_grouped_problem(Random& random, std::int32_t tile_rows) {
  GemmSpec spec{
      .n = 32 * random.between(1, 9), .k = 16 * random.between(1, 20), .d_type = random.pick({bf16, f16, f32})};
  if (random.one_in(2)) {
    spec.activation = gates.at(random.bits() % gates.size());
    spec.interleaved = random.one_in(2);
    spec.alpha = 0.03125;
    if (random.one_in(4)) spec.d_type = e4m3;
  } else if (random.one_in(2)) {
    spec.n = random.between(1, 200);
    spec.d_storage = any_output_storage(random);
  }
  if (random.one_in(3)) spec.c = random.pick({Addend::separate, Addend::in_place});
  if (random.one_in(2)) spec.c_storage = any_input_storage(random);
  if (random.one_in(2)) spec.bias = random.pick({f32, bf16});
  spec.bias_per_group = true;
  spec.max_sms = random.pick({0, 1, 3});
  spec.specials = random.pick({0, 0, 3});
  spec.seed = random.bits();
  const GroupKind kind = random.pick({ends, ends, group_ids, counts});
  if (kind != counts && !random.one_in(3)) {
    spec.a_rows = {.rows = random.between(1, 200), .type = random.pick({s32, s64}), .garbage = true};
  }
  const std::int64_t groups = kind == ends && random.one_in(4) ? 35 : random.between(1, 4);
  if (groups > 4) spec.n = 32;
  return suited_to_types(grouped(spec, kind, any_sizes(random, groups, tile_rows + 50), random.between(0, 9)));
}

TEST_P(FusedEntry, IsRightOnRandomProblems) {
  const std::vector<Factors> taken = families(plainest_activation(), SIZE_MAX);
  ASSERT_FALSE(taken.empty());
  for (const std::int64_t number : fuzz_cases(simulated() ? 2 : 25)) {
    Random random(std::hash<std::string>()(GetParam()) + number);
    std::optional<GemmCase> problem;
    for (int draws = 0; !problem || !fuses(*problem); ++draws) {
      ASSERT_LT(draws, 200) << "it refuses them all";
      GemmSpec spec = any_grouped_problem(random, tile_rows());
      spec.factors = taken[random.bits() % taken.size()];
      problem.emplace(suited_to_types(spec));
    }
    ASSERT_TRUE(problem->run(problem->options(GetParam()))) << "case " << number;
  }
}

/// With swap-AB, a group's rows are a tile's columns.
class SwappedEntry : public FusedEntry {
 protected:
  static std::vector<Factors> gated_families(std::size_t sampled) {
    std::vector<Factors> found = families(Activation::swiglu, sampled);
    EXPECT_FALSE(found.empty());
    return found;
  }
};

TEST_P(SwappedEntry, AppliesEachGateInHalvesAndInterleaved) {
  std::size_t turn = 0;
  for (const Factors& factors : gated_families(2)) {
    for (const bool interleaved : {false, true}) {
      // Block scales need a gate that is a multiple of 32 wide.
      const GemmSpec bare{
          .n = factors.quantize_a ? 320 : 288, .k = 144, .alpha = 0.03125, .max_sms = 2, .interleaved = interleaved};
      GemmSpec full = bare;
      full.n = 96;
      full.d_type = interleaved ? f32 : f16;
      full.c = Addend::separate;
      full.beta = -0.5;
      full.bias = bf16;
      full.bias_per_group = true;
      full.specials = 3;
      full.a_rows = {20};
      for (GemmSpec spec : {bare, full}) {
        spec.activation = gates.at((turn + turn / gates.size()) % gates.size());
        spec.seed = ++turn;
        EXPECT_TRUE(run(grouped(spec, ends, {3, 0, 37}, 2), factors));
      }
    }
  }
}

TEST_P(SwappedEntry, TakesGroupsOfEveryWidthAndOfSeveralTiles) {
  const std::int32_t step = std::max(tile_rows() / 8, 8);
  std::vector<std::int32_t> sizes{tile_rows() + 1, 0, 2 * tile_rows() + step + 3};
  for (std::int32_t width = step; width <= tile_rows(); width += step) {
    // Each is the least or the most that takes its width.
    sizes.push_back(width / step % 2 == 0 ? width : width - step + 1);
  }
  for (const Factors& factors : gated_families(1)) {
    GemmSpec spec{.n = 32, .k = 144, .max_sms = 2};
    EXPECT_TRUE(run(grouped(spec, ends, sizes, 5), factors));
    spec.alpha = 0.03125;
    spec.activation = Activation::swiglu;
    spec.a_rows = {70};
    EXPECT_TRUE(run(grouped(spec, ends, sizes, 5), factors));
  }
}

/// A group may start or end inside a pair of neighbouring elements, which then must not move as one.
TEST_P(SwappedEntry, KeepsToItsGroupsWhereTheirRowsAreContiguous) {
  const GemmSpec spec{.n = 24, .k = 48, .d_storage = by_columns, .c = Addend::separate, .c_storage = by_columns};
  for (const Factors& factors : gated_families(1)) EXPECT_TRUE(run(grouped(spec, ends, {3, 0, 13, 7}, 1), factors));
}

INSTANTIATE_TEST_SUITE_P(Grouped, FusedEntry, testing::ValuesIn(hopper_grouped_entries()), name_of_test);
INSTANTIATE_TEST_SUITE_P(Grouped, SwappedEntry, testing::ValuesIn(hopper_grouped_entries("_swap")), name_of_test);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(FusedEntry);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(SwappedEntry);

}  // namespace
}  // namespace estoc::test

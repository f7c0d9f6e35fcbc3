#include <gmock/gmock.h>

#include <algorithm>
#include <thread>

#include "support/errors.hpp"
#include "support/gemm_case.hpp"
#include "support/workspace.hpp"

namespace estoc::test {
namespace {

using enum DType;
using GemmOption = DeviceTest;

const std::vector<Factors> usual_factors{blockwise_factors(), plain_factors(bf16, bf16)};

/// Five tiles or so on four SMs, with a deep K: where schedules that need scratch memory are offered.
GemmSpec uneven_waves(const Factors& factors) {
  return {.m = 100, .n = 1160, .k = simulated() ? 512 : 1280, .factors = factors, .d_type = f32, .max_sms = 4};
}

/// The cheapest candidate that needs scratch memory or, if none does, the cheapest.
GemmCandidate hungry_candidate(const GemmCase& problem) {
  const std::vector<GemmCandidate> all = problem.candidates();
  const auto found = std::find_if(all.begin(), all.end(), [](const GemmCandidate& candidate) {
    return candidate.refusal.empty() && candidate.workspace_bytes > 0;
  });
  return found == all.end() ? all.front() : *found;
}

TEST_F(GemmOption, BatchesThatShareAnOperandMayBeOneProduct) {
  const auto run_folded = [](GemmSpec spec, bool shares_a) {
    (shares_a ? spec.factors.a : spec.factors.b).shared = true;
    GemmCase problem(spec);
    std::vector<std::string> names = problem.schedules();
    std::erase_if(names, [](const std::string& name) { return !name.ends_with("/folded"); });
    return names.empty() ? testing::AssertionFailure() << "nothing folds " << spec
                         : problem.run(problem.options(names[0]));
  };
  Factors scaled = blockwise_factors();
  scaled.a.scaling->storage = packed;
  scaled.b.scaling->shared = true;
  EXPECT_TRUE(run_folded({.m = 1, .n = 40, .k = 48, .batches = 70, .c = Addend::separate, .bias = f32}, false));
  EXPECT_TRUE(run_folded({.m = 5, .n = 136, .k = 272, .factors = scaled, .batches = 3}, false));
  EXPECT_TRUE(
      run_folded({.m = 5, .n = 32, .k = 48, .batches = 3, .d_type = f32, .activation = Activation::swiglu}, false));
  EXPECT_TRUE(run_folded({.m = 33, .n = 1, .k = 48, .batches = 9, .bias = f32}, true));
  EXPECT_TRUE(run_folded({.m = 33, .n = 4, .k = 48, .batches = 9, .d_storage = by_columns}, true));
  // The columns of a row-major D's batches do not follow one another.
  EXPECT_THAT(run_folded({.m = 33, .n = 4, .k = 48, .batches = 9}, true).message(),
              testing::StartsWith("nothing folds"));
}

TEST_F(GemmOption, EveryScheduleGivesEachBatchItsOwnColumnScales) {
  Factors factors = plain_factors(bf16, bf16);
  factors.b.scaling = {.block = {whole, 1}};
  GemmCase problem({.m = 5, .n = 8, .k = 1024, .factors = factors, .batches = 2});
  for (const std::string& name : problem.schedules()) {
    if (name.find("/slices") == std::string::npos) continue;
    EXPECT_TRUE(problem.run(problem.options(name)));
  }
  EXPECT_TRUE(problem.run());
}

TEST_F(GemmOption, FastMathRefusesScalesThatChangeAlongK) {
  GemmSpec spec{.m = 8, .n = 8, .k = 256, .factors = blockwise_factors()};
  spec.factors.math = Math::fast;
  const auto call = [&] { static_cast<void>(GemmCase(spec).candidates()); };
  EXPECT_TRUE(throws(Error::Kind::value, {"a has 2 scales along K", "fast math"}, call));
  spec.factors.a.scaling->block[1] = whole;
  EXPECT_TRUE(throws(Error::Kind::value, {"b has 2 scales along K", "fast math"}, call));
  spec.factors.b.scaling->block[0] = whole;
  EXPECT_TRUE(GemmCase(spec).run());
}

TEST_F(GemmOption, AWorkspaceMayBeDirtyMisalignedAndReused) {
  for (const Factors& factors : usual_factors) {
    GemmCase problem(uneven_waves(factors));
    const GemmCandidate candidate = hungry_candidate(problem);
    for (const std::int64_t misalignment : {0, 1}) {
      Workspace workspace(candidate.workspace_bytes + 255 * misalignment, misalignment);
      GemmOptions options = problem.options(candidate.name);
      options.workspace = workspace.span();
      EXPECT_TRUE(problem.run(options));
      if (misalignment == 0) {
        EXPECT_TRUE(problem.run(options));
      }
      EXPECT_TRUE(workspace.guards_intact());
    }
  }
}

TEST_F(GemmOption, ASmallWorkspaceRulesOutOnlyWhatNeedsMore) {
  GemmCase problem(uneven_waves(blockwise_factors()));
  const GemmCandidate candidate = hungry_candidate(problem);
  Workspace workspace(std::max<std::size_t>(candidate.workspace_bytes, 1) - 1, 0);
  GemmOptions options = problem.options();
  options.workspace = workspace.span();
  EXPECT_TRUE(problem.run(options));
  EXPECT_TRUE(workspace.guards_intact());
  if (candidate.workspace_bytes == 0) return;

  options.kernel = candidate.name;
  EXPECT_TRUE(throws(Error::Kind::unsupported, {"workspace has", std::to_string(candidate.workspace_bytes)},
                     [&] { gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), options); }));
  EXPECT_TRUE(problem.check());
}

TEST_F(GemmOption, BatchInvariantRowsHaveTheSameBitsAtAnyM) {
  const Factors row_major_f32{{.type = f32}, {.type = f32}};
  for (const Factors& factors : {usual_factors[0], usual_factors[1], row_major_f32}) {
    GemmCase problem({.m = simulated() ? 140 : 300,
                      .n = simulated() ? 40 : 264,
                      .k = 1168,
                      .factors = factors,
                      .d_type = f32,
                      .bias = f32,
                      .alpha = 0.3,
                      .values = Values::inexact});
    GemmOptions options = problem.options();
    options.batch_invariant = true;
    ASSERT_TRUE(problem.run(options));
    const Operand a = problem.a.operand();
    for (const std::int64_t rows : {1, 3, 16, 40, 129}) {
      // Starting at row 4 moves each row within its tile, and keeps M-major scales aligned.
      constexpr std::int64_t first = 4;
      Array part(f32, {rows, problem.spec.n});
      if (a.scaled() != nullptr) {
        gemm(a.scaled()->slice(0, first, first + rows), problem.b.operand(), part.view(), options);
      } else {
        gemm(a.data().slice(0, first, first + rows), problem.b.operand(), part.view(), options);
      }
      EXPECT_TRUE(holds(part, [&](Index at) { return problem.d.get({0, first + at.row, at.column}); })) << problem.spec;
    }
  }
}

TEST_F(GemmOption, ConstantBStillSeesAnAThatWasJustWritten) {
  for (const std::int64_t m : {1, 16, 150}) {
    GemmCase problem({.m = m, .n = 264, .k = 256, .d_type = f32});
    Array identity(bf16, {256, 256}, by_columns);
    identity.fill([](Index at) { return at.row == at.column ? 1 : 0; });
    const Array copy_of_a(bf16, {m, 256});
    gemm(problem.a.operand(), identity.view(), copy_of_a.view(), {.constant_b = true});
    gemm(copy_of_a.view(), problem.b.operand(), problem.d.view(), {.constant_b = true});
    EXPECT_TRUE(problem.check());

    GemmCase scaled({m, 264, 656, blockwise_factors()});
    EXPECT_TRUE(scaled.run({.constant_b = true}));
  }
}

TEST_F(GemmOption, RepeatsGiveTheSameBits) {
  for (const Factors& factors : usual_factors) {
    GemmCase problem({.m = 24, .n = 200, .k = 1168, .factors = factors, .d_type = f32, .values = Values::inexact});
    std::vector<std::string> schedules = problem.schedules();
    schedules.resize(std::min<std::size_t>(schedules.size(), simulated() ? 3 : 24));
    for (const std::string& schedule : schedules) {
      ASSERT_TRUE(problem.run(problem.options(schedule)));
      const std::vector<std::byte> first = problem.d.bytes();
      for (int repeat = 0; repeat < (simulated() ? 1 : 5); ++repeat) {
        problem.reset_output();
        gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), problem.options(schedule));
        problem.d.download();
        ASSERT_TRUE(problem.d.bytes() == first) << schedule;
      }
    }
  }
}

TEST_F(GemmOption, SeveralThreadsMayCallAtOnce) {
  std::vector<std::thread> threads;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    threads.emplace_back([seed] {
      GemmCase problem({.m = seed < 2 ? 3 : 70, .n = 136, .k = 528, .factors = usual_factors[seed % 2], .seed = seed});
      for (int run = 0; run < (simulated() ? 2 : 10); ++run) EXPECT_TRUE(problem.run());
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST_F(GemmOption, CandidatesComeCheapestFirstAndThePlannerTakesTheFirst) {
  for (const Factors& factors : usual_factors) {
    const GemmCase problem({48, 256, 512, factors});
    const std::vector<GemmCandidate> all = problem.candidates();
    EXPECT_TRUE(std::is_sorted(all.begin(), all.end(), [](const GemmCandidate& first, const GemmCandidate& second) {
      if (first.refusal.empty() != second.refusal.empty()) return first.refusal.empty();
      return first.refusal.empty() && first.estimated_microseconds < second.estimated_microseconds;
    }));
    EXPECT_EQ(GemmPlan(problem.a.operand(), problem.b.operand(), problem.d.view()).choice().name, all.at(0).name);
    EXPECT_TRUE(is_reference(problem.schedules().back())) << "a reference must be the last resort";
  }
}

TEST_F(GemmOption, APlanOutlivesItsArgumentsAndReadsTheOperandsWhenItRuns) {
  GemmCase problem({.m = 40, .n = 136, .k = 272, .factors = blockwise_factors(), .c = Addend::in_place, .bias = f32});
  std::optional<GemmPlan> original;
  {
    const Scaled a = *problem.a.operand().scaled();
    original.emplace(a, problem.b.operand(), problem.d.view(), problem.options());
  }
  const GemmPlan plan = *original;
  original.reset();
  problem.a.values.fill([](Index at) { return (at.row + at.column) % 3; });
  problem.reset_output();
  plan.run();
  EXPECT_TRUE(problem.check());
  problem.reset_output();
  plan.run(nullptr);
  synchronize(device());
  EXPECT_TRUE(problem.check());
}

TEST_F(GemmOption, APlanOfAnEmptyProblemDoesNothing) {
  GemmCase problem({0, 32, 32});
  EXPECT_TRUE(problem.candidates().empty());
  GemmPlan(problem.a.operand(), problem.b.operand(), problem.d.view()).run();
  EXPECT_TRUE(problem.check());
}

}  // namespace
}  // namespace estoc::test

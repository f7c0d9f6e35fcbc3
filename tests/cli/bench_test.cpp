// The benchmark's own checks, given providers that go wrong on purpose.
#include <gmock/gmock.h>

#include <estoc/gemm.hpp>
#include <fstream>
#include <sstream>

#include "bench/report.hpp"
#include "bench/suites.hpp"

namespace estoc::cli {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class Checks : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (GetParam().kind == Device::Kind::cuda && gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
    rig_ = make_rig(GetParam());
  }

  void multiply(Operand a, Operand b, const View& d) { gemm(a, b, d, {.stream = rig_->stream()}); }

  /// Why the check fails when `compute` stands in for the GEMM; empty if it passes.
  std::string failure(const GemmShape& shape, const std::function<void(const GemmCopy&)>& compute) {
    rig_->give_back_all();
    const GemmOperands operands(*rig_, shape);
    Provider provider;
    operands[0].d.judge(provider, operands.verifier());
    provider.poison();
    compute(operands[0]);
    return provider.check().failure;
  }

  std::unique_ptr<Rig> rig_;
  const GemmShape deep_{8, 128, 16384, DType::e4m3};
};

TEST_P(Checks, ARightProductPassesInEveryType) {
  for (const DType type : {DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2}) {
    const auto right = [&](const GemmCopy& copy) { multiply(copy.a.operand(), copy.b.operand(), copy.d.view()); };
    EXPECT_EQ(failure({5, 130, 300, type}, right), "") << name_of(type);
    EXPECT_EQ(failure({8, 128, 16384, type}, right), "") << name_of(type);
  }
}

TEST_P(Checks, OneMissingBlockOfKIsCaught) {
  EXPECT_THAT(failure(deep_,
                      [&](const GemmCopy& copy) {
                        multiply(copy.a.scaled->slice(1, 128, deep_.k), copy.b.scaled->slice(0, 128, deep_.k),
                                 copy.d.view());
                      }),
              HasSubstr("elements are wrong"));
  EXPECT_THAT(failure({8, 128, 16384, DType::bf16},
                      [&](const GemmCopy& copy) {
                        multiply(copy.a.data.slice(1, 16, deep_.k), copy.b.data.slice(0, 16, deep_.k), copy.d.view());
                      }),
              HasSubstr("elements are wrong"));
}

TEST_P(Checks, OneScaleThatIsATenthOffIsCaught) {
  EXPECT_THAT(failure(deep_,
                      [&](const GemmCopy& copy) {
                        float scale = 0;
                        rig_->copy_to_host(&scale, copy.b.scaled->scales.data(), sizeof(scale));
                        scale *= 1.1F;
                        rig_->copy(copy.b.scaled->scales.data(), &scale, sizeof(scale));
                        multiply(copy.a.operand(), copy.b.operand(), copy.d.view());
                        rig_->wait();
                      }),
              HasSubstr("elements are wrong"));
}

TEST_P(Checks, OneUnwrittenElementOrOneStrayByteIsCaught) {
  const auto spoiling = [&](std::ptrdiff_t offset, std::vector<unsigned char> bytes) {
    return failure({3, 8, 16, DType::f32}, [&](const GemmCopy& copy) {
      multiply(copy.a.operand(), copy.b.operand(), copy.d.view());
      rig_->copy(static_cast<std::byte*>(copy.d.view().data()) + offset, bytes.data(), bytes.size());
      rig_->wait();
    });
  };
  EXPECT_THAT(spoiling(21 * 4, {0xff, 0xff, 0xff, 0xff}), AllOf(HasSubstr("1 of 24 elements"), HasSubstr("[2,5] is")));
  EXPECT_EQ(spoiling(-1, {0}), "it wrote before the output");
  EXPECT_EQ(spoiling(24 * 4, {0}), "it wrote past the output");
}

TEST_P(Checks, InputsAreStandardNormal) {
  std::vector<float> values(100'000);
  std::byte* const data = rig_->take(values.size() * sizeof(float));
  rig_->fill_normal(data, DType::f32, std::ssize(values), 1);
  rig_->copy_to_host(values.data(), data, values.size() * sizeof(float));
  // Four standard errors of each moment.
  for (const auto& [power, moment, error] : {std::tuple{1, 0.0, 0.013}, {2, 1.0, 0.018}, {4, 3.0, 0.124}}) {
    double sum = 0;
    for (const float value : values) sum += std::pow(value, power);
    EXPECT_NEAR(sum / static_cast<double>(values.size()), moment, error);
  }
}

INSTANTIATE_TEST_SUITE_P(On, Checks, testing::Values(Device::cpu(), Device::cuda()),
                         [](const auto& instance) { return instance.index == 0 ? "cpu" : "cuda"; });

/// A device whose clock reads whatever the last call set, so that no test depends on a real time.
class ScriptedRig final : public Rig {
 public:
  ScriptedRig() : Rig(Device::cpu(), 0) {}

  Provider taking(double microseconds, const std::string& name, Role role, const std::string& failure = "") {
    return {.name = name,
            .role = role,
            .kernel = std::to_string(static_cast<int>(microseconds)),
            .call = [this, microseconds](int /*copy*/) { time_ = microseconds; },
            .check = [failure] { return Verdict{failure}; }};
  }

  Provider throwing(const std::string& name, bool fatal) {
    return {.name = name, .role = Role::candidate, .call = [this, fatal](int /*copy*/) {
              usable_ = !fatal;
              throw std::runtime_error("it \"broke\", badly");
            }};
  }

  Timer timer(const Work& work) override {
    return [this, work] {
      work.call(0);
      return time_;
    };
  }

  bool usable() override { return usable_; }
  [[nodiscard]] Stream stream() const override { return nullptr; }
  void wait() override {}
  void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) override {}
  void copy_to_host(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) override {}
  void poison(void* /*data*/, std::size_t /*bytes*/) override {}
  void fill_normal(void* /*data*/, DType /*type*/, std::int64_t /*count*/, std::uint64_t /*seed*/) override {}
  void row_norms(const Factor& /*factor*/, double* /*norms*/) override {}
  Tally compare(const Comparison& /*comparison*/) override { return {}; }
  void launch_nothing() override {}

 private:
  double time_ = 0;
  bool usable_ = true;
};

struct Written {
  std::vector<std::string> rows;
  std::string terminal;
  bool failed = false;
};

Written report_on(const Outcome& outcome) {
  const std::string path = testing::TempDir() + std::to_string(getpid()) + "-bench.csv";
  const Case measured{.suite = "s", .name = "c"};
  testing::internal::CaptureStdout();
  Report report({measured}, path);
  report.add(measured, outcome);
  report.sum_up();
  Written written{.terminal = testing::internal::GetCapturedStdout(), .failed = report.failed()};
  std::ifstream file(path);
  for (std::string row; std::getline(file, row);) written.rows.push_back(row);
  std::remove(path.c_str());
  return written;
}

TEST(Trials, ARowThatFailsSaysWhyAndTheOthersAreStillWritten) {
  ScriptedRig rig;
  const Trial trial{.operations = 8e6,
                    .bytes = 4e3,
                    .providers = {rig.taking(1, "estoc:wrong", Role::candidate, "bad"),
                                  rig.throwing("estoc:throws", false),
                                  {.name = "peer", .role = Role::peer, .refusal = "no"},
                                  rig.taking(2, "estoc:right", Role::candidate),
                                  rig.taking(4, "estoc", Role::estoc)}};
  const Written written = report_on(run_trial(rig, trial, 9));
  EXPECT_THAT(written.rows, ElementsAre("suite,case,provider,us,tflops,gbps,kernel,estimated_us,note",
                                        "s,c,estoc:wrong,,,,1,,bad (it took 1.00 us)",
                                        R"(s,c,estoc:throws,,,,,,"it ""broke"", badly")", "s,c,peer,,,,,,no",
                                        "s,c,estoc:right,2,4,2,2,,", "s,c,estoc,4,2,1,4,,"));
  EXPECT_THAT(written.terminal,
              AllOf(HasSubstr("FAILED estoc:wrong: bad"), HasSubstr("100.0% behind the best"), HasSubstr("2 FAILED")));
  EXPECT_TRUE(written.failed);
}

TEST(Trials, APeerIsItsFastestRightChoice) {
  ScriptedRig rig;
  Trial trial{.providers = {rig.taking(2, "estoc", Role::estoc), rig.taking(1, "peer", Role::peer, "bad")}};
  for (const double time : {9, 8, 3, 7, 6, 5}) trial.providers.push_back(rig.taking(time, "peer", Role::peer));
  const Written written = report_on(run_trial(rig, trial, 9));
  EXPECT_EQ(written.rows.size(), 3U);
  EXPECT_THAT(written.rows, Contains("s,c,peer,3,,,3,,1 of its choices failed"));
  EXPECT_THAT(written.terminal, HasSubstr("1.500 times as fast as peer"));
  EXPECT_FALSE(written.failed);
}

TEST(Trials, ASweepSpendsItsSamplesOnTheFastest) {
  ScriptedRig rig;
  Trial trial;
  for (int time = 20; time > 0; --time) trial.providers.push_back(rig.taking(time, "estoc:", Role::candidate));
  for (const Result& result : run_trial(rig, trial, 9).results) {
    const double time = result.microseconds.value();
    EXPECT_EQ(result.note, time <= 5 ? "" : time <= 12 ? "3 of 9 samples" : "1 of 9 samples") << time;
  }
}

TEST(Trials, AFaultNamesItsProviderAndEndsTheTrial) {
  ScriptedRig rig;
  const Outcome outcome =
      run_trial(rig,
                {.providers = {rig.taking(2, "estoc", Role::estoc), rig.throwing("estoc:faults", true),
                               rig.taking(1, "estoc:later", Role::candidate)}},
                9);
  EXPECT_THAT(outcome.fatal, HasSubstr("estoc:faults"));
  EXPECT_EQ(outcome.results.at(0).microseconds, 2);
  EXPECT_EQ(outcome.results.at(2).note, "not run");
}

TEST(Suites, HoldTheirCases) {
  const auto names = [](const std::string& suite) {
    std::vector<std::string> found;
    for (const Case& member : select_cases({.suites = {suite}, .device = "cpu"})) found.push_back(member.name);
    return found;
  };
  EXPECT_THAT(names("fp8-decode"), AllOf(testing::SizeIs(28), Contains("1x576x7168"), Contains("128x7168x2048")));
  EXPECT_THAT(names("fp8-prefill"), AllOf(testing::SizeIs(16), Contains("4096x4096x7168"), Contains("8192x8192x8192")));
  EXPECT_THAT(names("bf16"), AllOf(testing::SizeIs(19), Contains("4096x4096x4096"), Contains("32x4096x14336")));
  EXPECT_THAT(names("cpu"), AllOf(testing::SizeIs(8), Contains("1x4096x4096"), Contains("e4m3:1x4096x4096")));
}

TEST(Suites, RandomShapesFollowTheirSeedAndSpanM) {
  const std::vector<GemmShape> shapes = random_shapes(1000, 7, DType::e4m3);
  EXPECT_TRUE(shapes == random_shapes(1000, 7, DType::e4m3));
  EXPECT_FALSE(shapes == random_shapes(1000, 8, DType::e4m3));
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

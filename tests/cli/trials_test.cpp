// How the benchmark times providers, reports them and chooses among them, on a scripted clock.
#include <gmock/gmock.h>

#include <fstream>

#include "bench/report.hpp"
#include "bench/rerun.hpp"

namespace estoc::cli {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

/// A device whose clock advances by what each call says, so that no test depends on a real time.
class ScriptedDevice final : public BenchDevice {
 public:
  ScriptedDevice() : BenchDevice(Device::cpu(), 0) {}

  Provider taking(double microseconds, const std::string& name, Role role, const std::string& failure = "") {
    return {.name = name,
            .role = role,
            .kernel = std::to_string(static_cast<int>(microseconds)),
            .call = [this, microseconds](int /*copy*/) { time_ += microseconds; },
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
      time_ = 0;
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
  void fill_normal(void* /*data*/, DType /*type*/, std::int64_t /*count*/, std::uint64_t /*seed*/,
                   float /*deviation*/) override {}
  void row_norms(const OperandMatrix& /*matrix*/, double* /*norms*/) override {}
  void fold(const Fold& /*fold*/) override {}
  Tally compare(const Comparison& /*comparison*/) override { return {}; }
  void launch_nothing() override {}
  void increment(float* /*values*/, int /*count*/) override {}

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
  ScriptedDevice device;
  const Trial trial{.load = {.operations = 8e6, .bytes = 4e3},
                    .providers = {device.taking(1, "estoc:wrong", Role::candidate, "bad"),
                                  device.throwing("estoc:throws", false),
                                  {.name = "peer", .role = Role::peer, .refusal = "no"},
                                  device.taking(2, "estoc:right", Role::candidate),
                                  device.taking(4, "estoc", Role::estoc)}};
  const Written written = report_on(run_trial(device, trial, 9));
  EXPECT_THAT(written.rows, ElementsAre("suite,case,provider,us,tflops,gbps,kernel,estimated_us,note",
                                        "s,c,estoc:wrong,,,,1,,bad (it took 1.00 us)",
                                        R"(s,c,estoc:throws,,,,,,"it ""broke"", badly")", "s,c,peer,,,,,,no",
                                        "s,c,estoc:right,2,4,2,2,,", "s,c,estoc,4,2,1,4,,"));
  EXPECT_THAT(written.terminal,
              AllOf(HasSubstr("FAILED estoc:wrong: bad"), HasSubstr("100.0% behind the best"), HasSubstr("2 FAILED")));
  EXPECT_TRUE(written.failed);
}

TEST(Trials, AYardstickHasItsOwnLoadAndOneThatCannotBeMadeFailsAlone) {
  ScriptedDevice device;
  Trial trial{.load = {8e6, 4e3},
              .providers = {device.taking(4, "estoc", Role::estoc), device.taking(2, "estoc-less", Role::variant),
                            device.taking(8, "estoc-slow", Role::variant), device.taking(6, "peer", Role::peer)}};
  trial.providers[1].load = {2e6, 2e3};
  const auto unmade = []() -> Provider { throw std::runtime_error("no memory"); };
  trial.add("estoc-unmade", Role::variant, unmade);
  trial.add("absent", Role::peer, unmade);
  const Written written = report_on(run_trial(device, trial, 1));
  EXPECT_THAT(written.rows, testing::IsSupersetOf({"s,c,estoc-less,2,1,1,2,,", "s,c,estoc-unmade,,,,,,no memory",
                                                   "s,c,absent,,,,,,no memory"}));
  EXPECT_THAT(written.terminal, AllOf(HasSubstr("estoc has 0.500 of this speed  2"),
                                      HasSubstr("this has 0.750 of peer's"), HasSubstr("1 FAILED")));
}

TEST(Trials, APeerIsItsFastestRightChoice) {
  ScriptedDevice device;
  Trial trial{.providers = {device.taking(2, "estoc", Role::estoc), device.taking(1, "peer", Role::peer, "bad")}};
  for (const double time : {9, 8, 3, 7, 6, 5}) trial.providers.push_back(device.taking(time, "peer", Role::peer));
  const Written written = report_on(run_trial(device, trial, 9));
  EXPECT_EQ(written.rows.size(), 3U);
  EXPECT_THAT(written.rows, Contains("s,c,peer,3,,,3,,1 of its choices failed"));
  EXPECT_THAT(written.terminal, HasSubstr("1.500 times as fast as peer"));
  EXPECT_FALSE(written.failed);
}

TEST(Trials, APeerOnAnotherJobStaysOutOfThePeersColumns) {
  ScriptedDevice device;
  Trial trial{.providers = {device.taking(2, "estoc", Role::estoc), device.taking(6, "peer-dense", Role::peer)}};
  trial.providers[1].load = Load{};
  EXPECT_THAT(report_on(run_trial(device, trial, 1)).terminal,
              AllOf(testing::ContainsRegex(" -       -  2\n +peer-dense +6.00"),
                    HasSubstr("3.000 times as fast as peer-dense")));
}

TEST(Trials, APreludePrecedesEveryProviderAndIsSubtracted) {
  ScriptedDevice device;
  const Trial trial{.providers = {device.taking(4, "estoc", Role::estoc), device.taking(6, "peer", Role::peer)},
                    .prelude = [call = device.taking(1.5, "", Role::prelude).call] { call(0); }};
  const Written written = report_on(run_trial(device, trial, 3));
  EXPECT_THAT(written.rows,
              ElementsAre(testing::_, "s,c,estoc,4,,,4,,", "s,c,peer,6,,,6,,", "s,c,kernel-between,1.5,,,,,"));
  EXPECT_THAT(written.terminal, HasSubstr("1.50  subtracted"));
}

TEST(Trials, ASweepSpendsItsSamplesOnTheFastest) {
  ScriptedDevice device;
  Trial trial;
  for (int time = 20; time > 0; --time) trial.providers.push_back(device.taking(time, "estoc:", Role::candidate));
  for (const Result& result : run_trial(device, trial, 9).results) {
    const double time = result.microseconds.value();
    EXPECT_EQ(result.note, time <= 5 ? "" : time <= 12 ? "3 of 9 samples" : "1 of 9 samples") << time;
  }
}

/// The kernel that `estoc tune` saves when the planner's takes 419 us, and each other one has a time in the sweep and
/// another in a rerun.
std::string tuned_among(const std::vector<std::pair<double, double>>& others, bool planned_is_swept = true) {
  ScriptedDevice device;
  bool rerunning = false;
  Trial trial{.providers = {device.taking(419, "estoc", Role::estoc)}};
  if (planned_is_swept) trial.providers.push_back(device.taking(419, "estoc:", Role::candidate));
  for (const auto& [first, second] : others) {
    Provider& provider = trial.providers.emplace_back(device.taking(first, "estoc:", Role::candidate));
    provider.call = [&rerunning, early = provider.call, late = device.taking(second, "", Role::candidate).call](
                        int copy) { (rerunning ? late : early)(copy); };
  }
  Outcome outcome = run_trial(device, trial, 3);
  rerunning = true;
  choose_by_rerun(device, trial, 3, outcome);
  return outcome.choice ? outcome.results.at(*outcome.choice).kernel : "";
}

TEST(Tuning, AChoiceMustBeatTheDefaultAgain) {
  EXPECT_EQ(tuned_among({{400, 410}}), "400");
  EXPECT_EQ(tuned_among({{400, 505}}), "419");
  EXPECT_EQ(tuned_among({{400, 419}}), "419");
  EXPECT_EQ(tuned_among({{400, 505}, {405, 600}, {410, 415}}), "410");
  EXPECT_EQ(tuned_among({{505, 505}, {600, 600}}, false), "419");
}

TEST(Tuning, ASingleCandidateIsAnOrder) { EXPECT_EQ(tuned_among({{505, 505}}, false), "505"); }

TEST(Trials, AFaultNamesItsProviderAndEndsTheTrial) {
  ScriptedDevice device;
  const Outcome outcome =
      run_trial(device,
                {.providers = {device.taking(2, "estoc", Role::estoc), device.throwing("estoc:faults", true),
                               device.taking(1, "estoc:later", Role::candidate)}},
                9);
  EXPECT_THAT(outcome.fatal, HasSubstr("estoc:faults"));
  EXPECT_EQ(outcome.results.at(0).microseconds, 2);
  EXPECT_EQ(outcome.results.at(2).note, "not run");
}

}  // namespace
}  // namespace estoc::cli

// Every schedule of every GEMM in the manifest, on the operands that the entry takes. The simulator gets a sample of
// these that differs from entry to entry, unless ESTOC_THOROUGH is set. The filter '*Entry*/sm80_*' selects by name.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "gemm/entry_problems.hpp"
#include "support/entries.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

bool sampling() { return simulated() && std::getenv("ESTOC_THOROUGH") == nullptr; }

/// A case, and what each entry said of it.
struct Trial {
  explicit Trial(const GemmSpec& spec) : problem(spec) {
    for (const GemmCandidate& candidate : problem.candidates()) {
      const std::string entry = candidate.name.substr(0, candidate.name.find('/'));
      if (candidate.refusal.empty()) schedules[entry].push_back(candidate.name);
      if (candidate.refusal.starts_with("this CPU")) beyond_this_cpu.insert(entry);
    }
  }

  GemmCase problem;
  std::map<std::string, std::vector<std::string>> schedules;
  std::set<std::string> beyond_this_cpu;
};

class EntryTest : public DeviceTest, public testing::WithParamInterface<std::string> {
 protected:
  std::size_t any_below(std::size_t count) { return random_.bits() % count; }

  /// The numbers below `count`. A sample has only the first `kept`, and `drawn` of the others.
  std::vector<std::size_t> sample(std::size_t count, std::size_t kept, std::size_t drawn) {
    std::vector<std::size_t> numbers(count);
    for (std::size_t i = 0; i < count; ++i) numbers[i] = i;
    while (sampling() && numbers.size() > kept + drawn) {
      numbers.erase(numbers.begin() + random_.between(static_cast<std::int64_t>(kept), std::ssize(numbers) - 1));
    }
    return numbers;
  }

  static bool on_another_gpu() { return on_gpu() && gpu_info().compute_capability != 90; }

 private:
  Random random_{std::hash<std::string>()(GetParam())};
};

class Entry : public EntryTest {
 protected:
  static void TearDownTestSuite() { trials.clear(); }

  /// The variant or, for an entry that takes only a few dense rows, its first rows. Null if both are refused.
  static Trial* accepted_trial(const Form& form, std::size_t family, std::size_t variant) {
    for (const std::int64_t most_rows : {whole, std::int64_t{3}}) {
      GemmSpec spec = with_factors(form.variants[variant], form.families[family]);
      if (!spec.groups) spec.m = std::min(spec.m, most_rows);
      spec.seed = family * form.variants.size() + variant;
      std::unique_ptr<Trial>& known = trials[{&form, family, variant, spec.m}];
      if (!known) known = std::make_unique<Trial>(spec);
      if (known->schedules.contains(GetParam())) return known.get();
    }
    return nullptr;
  }

  static bool accepts(const Form& form, std::size_t family) {
    for (std::size_t variant = 0; variant < (&form == &forms().front() ? 1 : form.essential); ++variant) {
      if (accepted_trial(form, family, variant) != nullptr) return true;
    }
    return false;
  }

  static bool hardware_is_missing() {
    return on_another_gpu() || trials.begin()->second->beyond_this_cpu.contains(GetParam());
  }

  /// A sample runs only the schedules that are new or, if none is and the variant is `wanted`, any one.
  bool run(const Form& form, std::size_t family, std::size_t variant, bool wanted) {
    Trial* const trial = accepted_trial(form, family, variant);
    if (trial == nullptr) return false;
    const std::vector<std::string>& offered = trial->schedules.at(GetParam());
    std::vector<std::string> chosen;
    for (const std::string& schedule : offered) {
      if (tried_.insert(schedule).second || !sampling()) chosen.push_back(schedule);
    }
    if (chosen.empty() && wanted) chosen.push_back(offered[any_below(offered.size())]);
    for (const std::string& schedule : chosen) EXPECT_TRUE(trial->problem.run(trial->problem.options(schedule)));
    return true;
  }

  void run_variants(const Form& form, std::size_t family) {
    const std::vector<std::size_t> wanted = sample(form.variants.size(), form.essential, 2);
    for (std::size_t variant = 0; variant < form.variants.size(); ++variant) {
      run(form, family, variant, std::binary_search(wanted.begin(), wanted.end(), variant));
    }
  }

  void run_one_variant(const Form& form, std::size_t family) {
    // The first dense variant is the one that crosses every kind of scale block.
    const std::size_t first = &form == &forms().front() ? 0 : any_below(form.essential);
    for (std::size_t turn = 0; turn < form.essential; ++turn) {
      if (run(form, family, (first + turn) % form.essential, true)) return;
    }
  }

  /// Rarer families get one variant. So do, in a sample, the forms after the first that the entry takes.
  void run_form(const Form& form) {
    const bool briefly = sampling() && !tried_.empty();
    std::vector<std::size_t> accepted;
    for (std::size_t family = 0; family < form.families.size() && (accepted.empty() || !briefly); ++family) {
      if (accepts(form, family)) accepted.push_back(family);
    }
    for (const std::size_t rank : sample(accepted.size(), 1, 1)) {
      if (!briefly && rank < (simulated() ? 1 : 3)) {
        run_variants(form, accepted[rank]);
      } else {
        run_one_variant(form, accepted[rank]);
      }
      ASSERT_FALSE(HasFailure()) << "in the " << form.name << " form";
    }
  }

  [[nodiscard]] bool ran() const { return !tried_.empty(); }

 private:
  std::set<std::string> tried_;
  // Entries share the cases, whose right results cost more than the kernels do.
  static inline std::map<std::tuple<const Form*, std::size_t, std::size_t, std::int64_t>, std::unique_ptr<Trial>>
      trials;
};

TEST_P(Entry, IsRightOnEverySchedule) {
  for (const Form& form : forms()) ASSERT_NO_FATAL_FAILURE(run_form(form));
  if (!ran() && hardware_is_missing()) GTEST_SKIP() << "this machine cannot run " << GetParam();
  EXPECT_TRUE(ran()) << GetParam() << " refuses every family of operands";
}

class ListEntry : public EntryTest {
 protected:
  bool accepts(const GemmSpec& spec) {
    std::deque<GemmCase> alone;
    alone.emplace_back(spec);
    try {
      call_list(alone, GetParam());
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unsupported) throw;
      beyond_this_cpu = std::string_view(error.what()).find("this CPU") != std::string_view::npos;
      return false;
    }
    return true;
  }

  /// The dense variants that the entry takes, in one list with the options of `shared`.
  void run(const Factors& factors, const GemmSpec& shared) {
    const std::vector<GemmSpec>& variants = forms().front().variants;
    std::deque<GemmCase> cases;
    for (const std::size_t variant : sample(variants.size(), 1, 3)) {
      GemmSpec spec = variants[variant];
      std::tie(spec.alpha, spec.beta, spec.activation, spec.max_sms) =
          std::tie(shared.alpha, shared.beta, shared.activation, shared.max_sms);
      spec = with_factors(spec, factors);
      if (accepts(spec)) cases.emplace_back(spec);
    }
    if (!cases.empty()) ++lists;
    EXPECT_TRUE(run_list(cases, GetParam()));
  }

  int lists = 0;
  bool beyond_this_cpu = false;
};

TEST_P(ListEntry, IsRightOnEveryItem) {
  std::vector<Factors> accepted;
  // A list runs the same code on each item as the entries for one product, which get every family.
  const std::vector<Factors>& families = forms().front().families;
  for (std::size_t family = 0; family < families.size(); family += on_gpu() ? 1 : 8) {
    const Factors& factors = families[family];
    if (accepts(with_factors({.m = 8, .n = 264, .k = 144}, factors))) accepted.push_back(factors);
    if (sampling() && !accepted.empty()) break;
  }
  if (accepted.empty() && (on_another_gpu() || beyond_this_cpu))
    GTEST_SKIP() << "this machine cannot run " << GetParam();
  for (const Factors& factors : accepted) {
    run(factors, {.max_sms = 2});
    run(factors, {.alpha = 0.5, .activation = Activation::relu});
    ASSERT_FALSE(HasFailure());
  }
  EXPECT_GT(lists, 0) << GetParam() << " refuses every family of operands";
}

INSTANTIATE_TEST_SUITE_P(Gemm, Entry, testing::ValuesIn(entries_for("gemm")), name_of_test);
INSTANTIATE_TEST_SUITE_P(Gemm, ListEntry, testing::ValuesIn(entries_for("gemm_list")), name_of_test);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Entry);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(ListEntry);

}  // namespace
}  // namespace estoc::test

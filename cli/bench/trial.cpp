#include "bench/trial.hpp"

#include <algorithm>
#include <chrono>
#include <exception>

#include "text.hpp"

namespace estoc::cli {
namespace {

/// Few enough calls never to fill the driver's queue, which would make the host wait for the device.
Timer host_timer(BenchDevice& device, const Work& work) {
  return [&device, work] {
    constexpr int calls = 128;
    for (int copy = 0; copy < work.copies; ++copy) work.call(copy);
    device.wait();
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) work.call(call % work.copies);
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    device.wait();
    return elapsed.count() / calls;
  };
}

struct Runner {
  const Provider* provider;
  Load load;
  Timer timer;  // Empty once it takes no more samples.
  std::vector<double> samples;
  Verdict verdict;

  [[nodiscard]] double median() const {
    std::vector<double> sorted = samples;
    std::sort(sorted.begin(), sorted.end());
    return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  }

  /// Takes the first sample and verifies its output, so the calls that are timed are the ones that are checked.
  void start(BenchDevice& device, const Trial& trial) {
    Work work{provider->call, load.copies, load.operations};
    if (trial.prelude && provider->role != Role::prelude) {
      work.call = [prelude = trial.prelude, call = provider->call](int copy) {
        prelude();
        call(copy);
      };
    }
    timer = trial.host_time ? host_timer(device, work) : device.timer(work);
    if (provider->poison) provider->poison();
    samples.push_back(timer());
    if (provider->accumulates) {
      provider->poison();
      provider->call(0);
    }
    if (provider->check) verdict = provider->check();
    if (!verdict.failure.empty() && (provider->role == Role::candidate || provider->role == Role::peer)) timer = {};
  }

  [[nodiscard]] Result result(int samples_asked) const {
    Result found{provider->name, provider->role, provider->kernel, provider->estimated_microseconds};
    found.worst_share_of_bound = verdict.worst_share_of_bound;
    found.load = load;
    found.same_work = !provider->load;
    found.failed = !verdict.failure.empty();
    if (found.failed) {
      found.note = verdict.failure + (samples.empty() ? "" : text(" (it took {:.2f} us)", median()));
    } else if (samples.empty()) {
      found.note = provider->refusal.empty() ? "not run" : provider->refusal;
    } else {
      found.microseconds = median();
      if (std::ssize(samples) < samples_asked) found.note = text("{} of {} samples", samples.size(), samples_asked);
    }
    return found;
  }
};

/// Stops sampling all but the `kept` fastest of the providers for which `competes` is true.
template <class Competes>
void keep_fastest(std::vector<Runner>& runners, std::size_t kept, Competes competes) {
  std::vector<std::pair<double, Runner*>> field;
  for (Runner& runner : runners) {
    if (runner.timer && competes(*runner.provider)) field.emplace_back(runner.median(), &runner);
  }
  std::sort(field.begin(), field.end());
  for (std::size_t place = kept; place < field.size(); ++place) field[place].second->timer = {};
}

/// A sweep can hold hundreds of kernels, and most are plainly slow after one sample.
void thin_out(std::vector<Runner>& runners, int samples_taken) {
  if (samples_taken != 1 && samples_taken != 3) return;
  const bool first_cut = samples_taken == 1;
  keep_fastest(runners, first_cut ? 12 : 5, [](const Provider& other) { return other.role == Role::candidate; });
  for (const Runner& runner : runners) {
    if (runner.provider->role != Role::peer) continue;
    keep_fastest(runners, first_cut ? 4 : 1,
                 [&](const Provider& other) { return other.name == runner.provider->name; });
  }
}

/// Leaves one result for each peer: its fastest among those sampled to the end, or else its first.
void merge_peers(std::vector<Result>& results) {
  std::vector<Result> merged;
  for (const Result& result : results) {
    const auto same_name = [&](const Result& other) { return other.provider == result.provider; };
    if (result.role != Role::peer) merged.push_back(result);
    if (result.role != Role::peer || std::any_of(merged.begin(), merged.end(), same_name)) continue;
    const Result* best = &result;
    int failures = 0;
    for (const Result& other : results) {
      if (!same_name(other)) continue;
      failures += other.failed ? 1 : 0;
      if (other.microseconds && (!best->microseconds || std::pair(!other.note.empty(), *other.microseconds) <
                                                            std::pair(!best->note.empty(), *best->microseconds))) {
        best = &other;
      }
    }
    merged.push_back(*best);
    if (best->microseconds && failures > 0) append(merged.back().note, text("{} of its choices failed", failures));
  }
  results = std::move(merged);
}

/// The last result is the prelude's own.
void subtract_prelude(std::vector<Result>& results) {
  const std::optional<double> own = results.back().microseconds;
  for (Result& result : results) {
    if (result.role == Role::prelude || !result.microseconds) continue;
    if (own && *own < *result.microseconds) {
      *result.microseconds -= *own;
    } else {
      result.microseconds.reset();
      append(result.note, "its time could not be told from that of the kernel before it");
    }
  }
}

}  // namespace

void Trial::add(const std::string& name, Role role, const std::function<Provider()>& make) {
  Provider provider;
  try {
    provider = make();
  } catch (const std::exception& error) {
    if (role == Role::peer) provider.refusal = error.what();
    provider.call = [cause = std::current_exception()](int /*copy*/) { std::rethrow_exception(cause); };
  }
  provider.name = name;
  provider.role = role;
  providers.push_back(std::move(provider));
}

const Result* Outcome::fastest(Role role) const {
  const Result* best = nullptr;
  for (const Result& result : results) {
    if (result.role != role || !result.microseconds) continue;
    if (best == nullptr || result.microseconds < best->microseconds) best = &result;
  }
  return best;
}

Outcome run_trial(BenchDevice& device, const Trial& trial, int samples) {
  Outcome outcome{.tuning_for = trial.tuning_for};
  std::vector<Runner> runners;
  runners.reserve(trial.providers.size() + 1);
  for (const Provider& provider : trial.providers) {
    const Load load = provider.load.value_or(trial.load);
    runners.push_back({&provider, trial.host_time ? Load{.copies = load.copies} : load});
  }
  const Provider prelude{
      .name = "kernel-between", .role = Role::prelude, .call = [&trial](int /*copy*/) { trial.prelude(); }};
  if (trial.prelude) runners.push_back({&prelude, {.copies = trial.load.copies}});

  for (int round = 0; round < samples && outcome.fatal.empty(); ++round) {
    thin_out(runners, round);
    for (Runner& runner : runners) {
      try {
        if (runner.timer) runner.samples.push_back(runner.timer());
        if (round == 0 && runner.provider->refusal.empty()) runner.start(device, trial);
      } catch (const std::exception& error) {
        runner.verdict.failure = error.what();
        if (!device.usable()) {
          outcome.fatal = text("{} ({}): {}", runner.provider->name, runner.provider->kernel, error.what());
          break;
        }
        runner.timer = {};
      }
    }
  }

  for (const Runner& runner : runners) outcome.results.push_back(runner.result(samples));
  if (trial.prelude) subtract_prelude(outcome.results);
  merge_peers(outcome.results);
  return outcome;
}

}  // namespace estoc::cli

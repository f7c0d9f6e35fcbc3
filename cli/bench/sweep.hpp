// The providers that choose a kernel: by the planner, by a tuning table, or one candidate after another. Every
// operation gets --kernel, --all-kernels, --tuning and `estoc tune` from these.
#pragma once

#include <concepts>
#include <string>
#include <vector>

#include <estoc/candidate.hpp>
#include <estoc/tuning.hpp>

#include "bench/provider_options.hpp"
#include "bench/trial.hpp"

namespace estoc::cli {

/// One of the library's operations with its operands. `settings` is its struct of options.
template <class Call>
concept LibraryCall = requires(const Call& call) {
  call.settings.kernel;
  call.settings.tuning;
  { call.candidates() } -> std::same_as<std::vector<Candidate>>;
  { call.choice() } -> std::same_as<Candidate>;  // What runs under these settings.
  { call.provider() } -> std::same_as<Provider>;
};

/// One whose choice of kernel a tuning table can hold.
template <class Call>
concept TunableCall = LibraryCall<Call> && requires(const Call& call, TuningTable& table, double microseconds) {
  call.record(table, microseconds);  // Makes the table choose `settings.kernel` for this problem.
};

/// Those of `all` that the options ask to time.
std::vector<Candidate> candidates_to_sweep(const std::vector<Candidate>& all, const ProviderOptions& asked);

/// Labels a provider with the kernel that it runs.
Provider running(const Candidate& candidate, Provider provider);

template <LibraryCall Call>
Provider as_planned(const Call& call) {
  return running(call.choice(), call.provider());
}

template <LibraryCall Call>
Provider with_kernel(Call call, const Candidate& candidate) {
  call.settings.kernel = candidate.name;
  return running(candidate, call.provider());
}

/// Adds the row `estoc-tuned`, if there is a table.
template <TunableCall Call>
void add_tuned(Trial& trial, Call call, const ProviderOptions& asked) {
  call.settings.tuning = asked.tuning;
  if (asked.tuning != nullptr) trial.add("estoc-tuned", Role::variant, [&] { return as_planned(call); });
}

/// Adds a row for each candidate, if a sweep is asked for, and lets `estoc tune` save the fastest if it can.
template <LibraryCall Call>
void add_sweep(Trial& trial, const Call& call, const ProviderOptions& asked) {
  if (!asked.sweep) return;
  const std::vector<Candidate> swept = candidates_to_sweep(call.candidates(), asked);
  for (const Candidate& candidate : swept) {
    trial.add("estoc:" + candidate.name, Role::candidate, [&] { return with_kernel(call, candidate); });
  }
  if (swept.empty()) {
    trial.providers.push_back({.name = "sweep", .role = Role::candidate, .refusal = "it found no candidates to time"});
  }
  if constexpr (TunableCall<Call>) {
    trial.tuning_for = [chosen = call](const Result& result) mutable {
      chosen.settings.kernel = result.kernel;
      TuningTable table;
      chosen.record(table, result.microseconds.value_or(0));
      return table;
    };
  }
}

}  // namespace estoc::cli

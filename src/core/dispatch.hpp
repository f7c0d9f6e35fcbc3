// The one way from a checked problem to a running kernel, for every operation: choose, find scratch memory, launch.
#pragma once

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include <estoc/candidate.hpp>

#include "core/call_options.hpp"
#include "core/manifest.hpp"
#include "core/message.hpp"
#include "core/tuning.hpp"

namespace estoc::detail {

template <Problem P>
struct Choice {
  const Kernel<P>* kernel = nullptr;
  Offer offer;

  [[nodiscard]] std::string name() const { return kernel->name_with(offer.schedule); }
  [[nodiscard]] Candidate describe() const { return {name(), {}, offer.microseconds, offer.workspace_bytes}; }

  void launch(const P& problem, const LaunchOptions& options) const {
    kernel->run(problem, offer.schedule, LaunchScope(problem.device, kernel, offer, options).resources());
  }
};

/// The kernels that are asked about a problem: the caller's own, or else those of the manifest for its device.
template <Problem P>
std::vector<const Kernel<P>*> kernels_to_ask(const P& problem, const CallOptions& options) {
  require_kernels_for(options.call, problem.device);
  if (options.own_kernel != nullptr) return {&dynamic_cast<const Kernel<P>&>(*options.own_kernel)};
  static const std::vector<const Kernel<P>*> all = manifest().kernels_for<P>();
  std::vector<const Kernel<P>*> asked;
  for (const Kernel<P>* kernel : all) {
    if (kernel->info().device == problem.device.kind && kernel->considers(problem)) asked.push_back(kernel);
  }
  return asked;
}

/// What some kernels answer about one problem.
template <Problem P>
struct Survey {
  std::vector<Choice<P>> choices;  // Best first.
  std::vector<Candidate> refusals;
  Family cramped_family = Family::reference;  // The best one that needed a larger workspace,
  std::string cramped_reason;                 // and how much it needed.

  Survey(const P& problem, const std::vector<const Kernel<P>*>& kernels, std::size_t workspace_bytes) {
    for (const Kernel<P>* kernel : kernels) {
      if (std::string reason = kernel->refusal(problem); !reason.empty()) {
        refusals.push_back({kernel->name_with({}), std::move(reason)});
        continue;
      }
      for (const Offer& offer : kernel->offers(problem)) add({kernel, offer}, workspace_bytes);
    }
    // A reference is the last resort, however long the others take. Batch invariance needs one family at every size.
    const Family best_family = problem.limits.batch_invariant ? Family::tuned : Family::portable;
    std::ranges::stable_sort(choices, {}, [&](const Choice<P>& choice) {
      return std::tuple(std::max(choice.kernel->family(), best_family), choice.offer.oversized,
                        choice.offer.microseconds);
    });
  }

  [[nodiscard]] const Choice<P>* find(std::string_view name) const {
    const auto found = std::ranges::find(choices, name, &Choice<P>::name);
    return found == choices.end() ? nullptr : &*found;
  }

 private:
  void add(const Choice<P>& choice, std::size_t workspace_bytes) {
    if (choice.offer.workspace_bytes <= workspace_bytes) return choices.push_back(choice);
    Candidate& refused = refusals.emplace_back(choice.describe());
    refused.refusal =
        message("workspace has ", workspace_bytes, " aligned bytes, but it needs ", refused.workspace_bytes);
    if (choice.kernel->family() >= cramped_family) return;
    cramped_family = choice.kernel->family();
    cramped_reason = refused.refusal;
  }
};

/// Those that can run, best first, and then the refusals. A tuning table's choice counts as the best.
template <Problem P>
std::vector<Candidate> candidates(const P& problem, const CallOptions& options) {
  if (problem.empty()) return {};
  const gpu::DeviceScope current(problem.device);
  Survey<P> survey(problem, kernels_to_ask(problem, options), options.workspace_bytes());
  std::vector<Candidate> all(survey.choices.size());
  std::ranges::transform(survey.choices, all.begin(), &Choice<P>::describe);
  if (const std::string tuned = tuned_name(options.tuning, problem); !tuned.empty()) {
    const auto found = std::ranges::find(all, manifest().current_name(tuned), &Candidate::name);
    if (found != all.end()) std::rotate(all.begin(), found, found + 1);
  }
  all.insert(all.end(), survey.refusals.begin(), survey.refusals.end());
  return all;
}

/// The choice that `options.kernel` names.
template <Problem P>
Choice<P> named_choice(const P& problem, const CallOptions& options) {
  const std::string subject = message(options.call, ": kernel is \"", options.kernel, "\", which ");
  const AnyKernel* const entry = manifest().find(options.kernel);
  if (entry == nullptr || entry->info().operation != P::operation.name) {
    fail(subject, "is not ", P::operation.noun, " in the manifest");
  }
  if (entry->info().device != problem.device.kind) {
    fail<Error::Kind::unsupported>(subject, "does not run on the operands' device, ", problem.device);
  }
  // A wrapper shares its kernel's name. Its suffix chooses it, and may be left off if only it considers the problem.
  std::string name = manifest().current_name(options.kernel);
  const Kernel<P>* kernel = nullptr;
  for (const Kernel<P>* other : kernels_to_ask(problem, options)) {
    const bool is_meant = kernel == nullptr || name.ends_with(other->suffix());
    if (other->info().name == entry->info().name && is_meant) kernel = other;
  }
  if (kernel == nullptr) fail<Error::Kind::unsupported>(subject, "cannot serve this problem: it takes other operands");
  if (!name.ends_with(kernel->suffix())) name += kernel->suffix();

  const Survey<P> survey(problem, {kernel}, options.workspace_bytes());
  if (const Choice<P>* choice = survey.find(name)) return *choice;
  for (const Candidate& refused : survey.refusals) {
    if (refused.name != name && refused.name != kernel->name_with({})) continue;
    fail<Error::Kind::unsupported>(subject, "cannot serve this problem: ", refused.refusal);
  }
  fail<Error::Kind::unsupported>(subject, "is not a schedule that the entry offers for this problem");
}

/// The tuning table's choice if it is on offer, or else the cheapest.
template <Problem P>
Choice<P> best_choice(const P& problem, const CallOptions& options, std::size_t workspace_bytes) {
  const Survey<P> survey(problem, kernels_to_ask(problem, options), workspace_bytes);
  if (const std::string tuned = tuned_name(options.tuning, problem); !tuned.empty()) {
    if (const Choice<P>* choice = survey.find(manifest().current_name(tuned))) return *choice;
  }
  if (survey.choices.empty()) {
    // The manifest ends with a reference that refuses nothing, so only its workspace can be too small.
    if (options.own_kernel != nullptr) fail<Error::Kind::unsupported>(options.call, ": ", survey.refusals[0].refusal);
    const std::string need = kernels_to_ask(problem, options).back()->workspace_need(problem);
    fail(options.call, ": workspace has ", workspace_bytes, " aligned bytes, but ", need);
  }
  // Taking another family only from the size at which the workspace runs out would change bits.
  if (problem.limits.batch_invariant && survey.cramped_family < survey.choices[0].kernel->family()) {
    fail(options.call, ": batch_invariant is set and ", survey.cramped_reason);
  }
  return survey.choices[0];
}

/// The choice for a problem that is not empty.
template <Problem P>
Choice<P> plan(const P& problem, const CallOptions& options) {
  if (!options.kernel.empty()) return named_choice(problem, options);

  // One cache per thread needs no lock. It holds a server's working set of shapes, and starts afresh past that.
  constexpr std::size_t most_plans = 8192;
  thread_local std::unordered_map<PlanKey, Choice<P>, PlanKey::Hash> cache;
  thread_local PlanKey key;
  key.clear();
  key.add(reinterpret_cast<std::uintptr_t>(gpu::DeviceScope(problem.device).context()), problem.limits,
          options.workspace_bytes(), serial_of(options.tuning), reinterpret_cast<std::uintptr_t>(options.own_kernel));
  problem.write_key(key);
  if (const auto known = cache.find(key); known != cache.end()) return known->second;
  const Choice<P> best = best_choice(problem, options, options.workspace_bytes());
  if (cache.size() == most_plans) cache.clear();
  return cache.emplace(key, best).first->second;
}

/// The plan or, if its scratch memory can never be had, the best choice that needs the least.
template <Problem P>
Choice<P> affordable_plan(const P& problem, const CallOptions& options) {
  const Choice<P> planned = plan(problem, options);
  const auto bytes = [](const Choice<P>& choice) { return choice.offer.workspace_bytes; };
  const bool binding = options.workspace || !options.kernel.empty() || problem.limits.batch_invariant;
  if (binding || fits_beside_operands(problem.device, bytes(planned))) return planned;
  const Survey<P> survey(problem, kernels_to_ask(problem, options), options.workspace_bytes());
  return best_choice(problem, options, bytes(std::ranges::min(survey.choices, {}, bytes)));
}

template <Problem P>
void dispatch(const P& problem, const CallOptions& options) {
  if (problem.empty()) return;
  // One scope serves both steps, unless a kernel is named: a wrong name is reported before a missing GPU.
  const gpu::DeviceScope current(options.kernel.empty() ? problem.device : Device::cpu());
  affordable_plan(problem, options).launch(problem, options.for_launch());
}

}  // namespace estoc::detail

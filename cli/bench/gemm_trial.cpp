#include "bench/gemm_trial.hpp"

#include <estoc/gemm.hpp>

#include "text.hpp"

namespace estoc::cli {
namespace {

using Operands = std::shared_ptr<const GemmOperands>;

GemmPlan plan_for(const GemmCopy& copy, const GemmOptions& options) {
  return {copy.a.operand(), copy.b.operand(), copy.d.view(), options};
}

Provider provider_of(const GemmCandidate& choice, std::string name, Role role, const GemmOperands& operands) {
  Provider provider{std::move(name), role, choice.name, choice.estimated_microseconds, choice.refusal};
  operands[0].d.judge(provider, operands.verifier());
  return provider;
}

Provider plain_call(std::string name, Role role, const Operands& operands, const GemmOptions& options) {
  Provider provider = provider_of(plan_for((*operands)[0], options).choice(), std::move(name), role, *operands);
  provider.call = [operands, options](int index) {
    const GemmCopy& copy = (*operands)[index];
    gemm(copy.a.operand(), copy.b.operand(), copy.d.view(), options);
  };
  return provider;
}

/// A named kernel is looked up anew by each plain call, so these go through plans, made when first needed.
std::function<void(int)> planned_call(const Operands& operands, const GemmOptions& options) {
  const auto plans = std::make_shared<std::vector<std::optional<GemmPlan>>>(operands->copies());
  return [operands, options, plans](int index) {
    std::optional<GemmPlan>& plan = (*plans)[static_cast<std::size_t>(index)];
    if (!plan) plan = plan_for((*operands)[index], options);
    plan->run();
  };
}

void add_sweep(Trial& trial, const Operands& operands, const Lineup& lineup, GemmOptions options) {
  const GemmCopy& first = (*operands)[0];
  const std::vector<GemmCandidate> all = gemm_candidates(first.a.operand(), first.b.operand(), first.d.view(), options);
  trial.tuning_for = [first, options](const Result& result) mutable {
    options.kernel = result.kernel;
    TuningTable table;
    table.record(first.a.operand(), first.b.operand(), first.d.view(), options, result.microseconds.value_or(0));
    return table;
  };
  bool any_runs = false;
  for (const GemmCandidate& candidate : all) {
    if (is_reference(candidate.name) || !lineup.sweep(candidate.name)) continue;
    // Refusals come last. One is worth a row only as the reason why a sweep is empty.
    const bool refused = !candidate.refusal.empty();
    if (refused && any_runs) return;
    any_runs = true;
    if (lineup.within > 0 && candidate.estimated_microseconds > lineup.within * all.front().estimated_microseconds) {
      continue;
    }
    options.kernel = candidate.name;
    trial.providers.push_back(provider_of(candidate, "estoc:" + candidate.name, Role::candidate, *operands));
    trial.providers.back().call = planned_call(operands, options);
  }
  if (!any_runs) {
    trial.providers.push_back({.name = "sweep", .role = Role::candidate, .refusal = "it found no candidates to time"});
  }
}

void add_host_times(Trial& trial, Rig& rig, const Operands& operands, const GemmOptions& options) {
  Provider repeated = plain_call("estoc-host", Role::variant, operands, options);
  repeated.call = [call = repeated.call](int /*copy*/) { call(0); };
  Provider planned = plain_call("estoc-host-plan", Role::variant, operands, options);
  planned.call = [plan = plan_for((*operands)[0], options)](int /*copy*/) { plan.run(); };
  const Provider launch{
      .name = "empty-launch-host", .role = Role::variant, .call = [&rig](int /*copy*/) { rig.launch_nothing(); }};
  trial.providers = {launch, repeated, plain_call("estoc-host-rotating", Role::variant, operands, options), planned};
}

}  // namespace

Trial gemm_trial(Rig& rig, const Operands& operands, const Lineup& lineup) {
  const GemmShape& shape = operands->shape();
  Trial trial{.operations = 2 * static_cast<double>(shape.m * shape.n) * static_cast<double>(shape.k),
              .bytes = operands->bytes(),
              .copies = operands->copies(),
              .host_time = lineup.host_time};
  const GemmOptions options{.stream = rig.stream(), .max_threads = lineup.threads};
  GemmOptions tuned = options;
  tuned.tuning = lineup.tuning;
  if (lineup.host_time) {
    add_host_times(trial, rig, operands, tuned);
    return trial;
  }

  trial.providers.push_back(plain_call("estoc", Role::estoc, operands, options));
  if (lineup.constant_b) {
    GemmOptions promised = options;
    promised.constant_b = true;
    trial.providers.push_back(plain_call("estoc-constant-b", Role::variant, operands, promised));
  }
  if (lineup.tuning != nullptr) {
    trial.providers.push_back(plain_call("estoc-tuned", Role::variant, operands, tuned));
  }
  if (lineup.peer != nullptr) {
    try {
      for (Provider& provider : lineup.peer->gemm(operands)) trial.providers.push_back(std::move(provider));
    } catch (const std::exception& refusal) {
      trial.providers.push_back({.name = lineup.peer->name(), .role = Role::peer, .refusal = refusal.what()});
    }
  }
  if (lineup.sweep) add_sweep(trial, operands, lineup, options);
  return trial;
}

}  // namespace estoc::cli

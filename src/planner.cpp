#include "planner.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <unordered_map>

#include "message.hpp"
#include "tuning.hpp"

namespace estoc::detail {
namespace {

/// What is left of the caller's workspace once its start is aligned.
std::size_t usable_workspace(const GemmOptions& options) {
  if (!options.workspace) return std::numeric_limits<std::size_t>::max();
  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(options.workspace->data()) % workspace_alignment;
  return options.workspace->size() - std::min(padding, options.workspace->size());
}

struct Survey {
  std::vector<Choice> choices;  // Cheapest first.
  std::vector<GemmCandidate> refusals;
};

/// Asks `only` or, if that is null, every entry for the problem's kind of device.
Survey survey(const GemmProblem& problem, const GemmOptions& options, const Kernel* only = nullptr) {
  if (problem.device.kind == Device::Kind::cuda) gpu_info(problem.device.index);  // Says why if there is no such GPU.
  Survey found;
  for (const auto& kernel : manifest().gemms) {
    if (kernel->info().device != problem.device.kind || (only != nullptr && kernel.get() != only)) continue;
    if (std::string reason = kernel->refusal(problem); !reason.empty()) {
      found.refusals.push_back({.name = kernel->info().name, .refusal = std::move(reason)});
      continue;
    }
    for (const Offer& offer : kernel->offers(problem)) {
      const Choice choice{kernel.get(), offer};
      if (offer.workspace_bytes <= usable_workspace(options)) {
        found.choices.push_back(choice);
      } else {
        found.refusals.push_back(choice.describe());
        found.refusals.back().refusal = message("workspace has ", usable_workspace(options),
                                                " aligned bytes, but it needs ", offer.workspace_bytes);
      }
    }
  }
  std::stable_sort(found.choices.begin(), found.choices.end(), [](const Choice& first, const Choice& second) {
    return first.offer.microseconds < second.offer.microseconds;
  });
  return found;
}

Choice named_choice(const GemmProblem& problem, const GemmOptions& options) {
  const std::string& name = options.kernel;
  const std::string subject = message("gemm: kernel is \"", name, "\", which ");
  const Kernel* entry = manifest().find(std::string_view(name).substr(0, name.find('/')));
  if (entry == nullptr || entry->info().operation != "gemm") fail(subject, "is not a GEMM in the manifest");
  if (entry->info().device != problem.device.kind) {
    fail<Error::Kind::unsupported>(subject, "does not run on the operands' device, ", problem.device);
  }
  const Survey found = survey(problem, options, entry);
  for (const Choice& choice : found.choices) {
    if (choice.describe().name == name) return choice;
  }
  for (const GemmCandidate& refused : found.refusals) {
    if (refused.name == name || refused.name == entry->info().name) {
      fail<Error::Kind::unsupported>(subject, "cannot serve this problem: ", refused.refusal);
    }
  }
  fail<Error::Kind::unsupported>(subject, "is not a schedule that the entry offers for this problem");
}

/// The tuning table's choice if it is on offer, or else the cheapest.
Choice best_choice(const GemmProblem& problem, const GemmOptions& options) {
  const Survey found = survey(problem, options);
  if (options.tuning != nullptr) {
    const std::string_view tuned = TunedChoices::of(*options.tuning).kernel_for(problem);
    for (const Choice& choice : found.choices) {
      if (!tuned.empty() && choice.describe().name == tuned) return choice;
    }
  }
  // The references refuse nothing and need no workspace, so there is always a choice.
  const Choice& cheapest = found.choices.at(0);
  if (problem.allowance.batch_invariant && cheapest.kernel->info().name.starts_with("reference_")) {
    // A reference sums differently, so taking it only from the M at which the workspace runs out would change bits.
    for (const GemmCandidate& refused : found.refusals) {
      if (refused.workspace_bytes > 0) fail("gemm: batch_invariant is set and ", refused.refusal);
    }
  }
  return cheapest;
}

/// All that a choice may depend on.
class PlanKey {
 public:
  PlanKey(const GemmProblem& problem, const GemmOptions& options) {
    const Allowance& allowance = problem.allowance;
    add(problem.device.kind, problem.device.index, problem.batches, problem.m, problem.n, problem.k, problem.plain(),
        problem.activation, allowance.max_threads, allowance.max_sms, allowance.batch_invariant, allowance.constant_b,
        usable_workspace(options), options.tuning == nullptr ? 0 : TunedChoices::of(*options.tuning).serial);
    for (const ScaledMatrix* factor : {&problem.a, &problem.b}) {
      add(factor->rows.block, factor->rows.origin, factor->columns.block, factor->columns.origin);
    }
    for (const Matrix* matrix : {&problem.a.values, &problem.a.scales, &problem.b.values, &problem.b.scales, &problem.c,
                                 &problem.bias, &problem.d}) {
      const auto address = reinterpret_cast<std::uintptr_t>(matrix->data);
      add(matrix->present() ? address % 16 + 16 * (1 + static_cast<std::uintptr_t>(matrix->type)) : 0,
          matrix->batch_stride, matrix->row_stride, matrix->column_stride);
    }
  }

  friend bool operator==(const PlanKey&, const PlanKey&) = default;

  struct Hash {
    std::size_t operator()(const PlanKey& key) const { return key.hash_; }
  };

 private:
  template <class... Values>
  void add(Values... values) {
    for (const std::uint64_t word : {static_cast<std::uint64_t>(values)...}) {
      words_.at(size_++) = word;
      hash_ = hash_ * 0x9e3779b97f4a7c15 + word;
    }
  }

  std::array<std::uint64_t, 52> words_{};
  std::size_t size_ = 0;
  std::uint64_t hash_ = 0;
};

}  // namespace

GemmCandidate Choice::describe() const {
  std::string name = kernel->info().name;
  if (offer.schedule.split > 1) name += "/split" + std::to_string(offer.schedule.split);
  if (offer.schedule.stream_k) name += "/stream-k";
  return {std::move(name), {}, offer.microseconds, offer.workspace_bytes};
}

std::vector<GemmCandidate> candidates(const GemmProblem& problem, const GemmOptions& options) {
  if (problem.empty()) return {};
  const Survey found = survey(problem, options);
  std::vector<GemmCandidate> all;
  all.reserve(found.choices.size() + found.refusals.size());
  for (const Choice& choice : found.choices) all.push_back(choice.describe());
  all.insert(all.end(), found.refusals.begin(), found.refusals.end());
  return all;
}

Choice plan(const GemmProblem& problem, const GemmOptions& options) {
  if (!options.kernel.empty()) return named_choice(problem, options);

  // One cache per thread needs no lock. It holds a server's working set of shapes, and starts afresh past that.
  constexpr std::size_t most_plans = 8192;
  thread_local std::unordered_map<PlanKey, Choice, PlanKey::Hash> cache;
  const PlanKey key(problem, options);
  if (const auto known = cache.find(key); known != cache.end()) return known->second;

  const Choice best = best_choice(problem, options);
  if (cache.size() == most_plans) cache.clear();
  cache.emplace(key, best);
  return best;
}

}  // namespace estoc::detail

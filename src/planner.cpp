#include "planner.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <unordered_map>

#include "message.hpp"
#include "tuning.hpp"
#include "two_steps.hpp"

namespace estoc::detail {
namespace {

constexpr std::string_view then_finish_suffix = "/then-finish";

struct Survey {
  std::vector<Choice> choices;  // Cheapest first.
  std::vector<GemmCandidate> refusals;
  Family cramped_family = Family::reference;  // The best that needed more workspace,
  std::string cramped_reason;                 // and how much.

  void ask(const GemmKernel& kernel, const GemmProblem& problem, bool then_finish, std::size_t workspace_bytes) {
    // An answer depends on an address only modulo 16, so any aligned one can stand for the workspace.
    const GemmProblem shown = then_finish ? first_step(problem, reinterpret_cast<void*>(workspace_alignment)) : problem;
    if (std::string reason = kernel.refusal(shown); !reason.empty()) {
      refusals.push_back({Choice{&kernel, {}, then_finish}.describe().name, std::move(reason)});
      return;
    }
    for (Offer offer : kernel.offers(shown)) {
      if (then_finish) {
        offer.microseconds += second_step_microseconds(problem);
        offer.workspace_bytes += unfinished_bytes(problem);
      }
      const Choice choice{&kernel, offer, then_finish};
      if (offer.workspace_bytes <= workspace_bytes) {
        choices.push_back(choice);
      } else {
        refusals.push_back(choice.describe());
        refusals.back().refusal =
            message("workspace has ", workspace_bytes, " aligned bytes, but it needs ", offer.workspace_bytes);
        if (kernel.family() < cramped_family) {
          cramped_family = kernel.family();
          cramped_reason = refusals.back().refusal;
        }
      }
    }
  }
};

/// Asks `only` or, if that is null, every entry for the problem's kind of device.
Survey survey(const GemmProblem& problem, std::size_t workspace_bytes, const Kernel* only = nullptr) {
  if (problem.device.kind == Device::Kind::cuda) gpu_info(problem.device.index);  // Says why if there is no such GPU.
  Survey found;
  for (const auto& kernel : manifest().gemms) {
    if (kernel->info().device != problem.device.kind || (only != nullptr && kernel.get() != only)) continue;
    if (!problem.mixes_columns() || kernel->mixes_columns()) found.ask(*kernel, problem, false, workspace_bytes);
    if (problem.mixes_columns()) found.ask(*kernel, problem, true, workspace_bytes);
  }
  // A reference is the last resort, however long the others take. Batch invariance needs one family at every size.
  const auto rank = [&](const Choice& choice) {
    const Family family = choice.kernel->family();
    return std::pair(problem.allowance.batch_invariant ? family : std::max(family, Family::portable),
                     choice.offer.microseconds);
  };
  std::stable_sort(found.choices.begin(), found.choices.end(),
                   [&](const Choice& first, const Choice& second) { return rank(first) < rank(second); });
  return found;
}

Choice named_choice(std::string_view call, const GemmProblem& problem, const GemmOptions& options) {
  const std::string& name = options.kernel;
  const std::string subject = message(call, ": kernel is \"", name, "\", which ");
  const Kernel* entry = manifest().find(std::string_view(name).substr(0, name.find('/')));
  if (entry == nullptr || entry->info().operation != "gemm") fail(subject, "is not a GEMM in the manifest");
  if (entry->info().device != problem.device.kind) {
    fail<Error::Kind::unsupported>(subject, "does not run on the operands' device, ", problem.device);
  }
  const Survey found = survey(problem, usable_workspace(options), entry);
  // An entry that cannot finish the result itself has only its two steps to offer, so the suffix may be left off.
  const bool in_two_steps = name.ends_with(then_finish_suffix) ||
                            (problem.mixes_columns() && !static_cast<const GemmKernel*>(entry)->mixes_columns());
  const auto completed = [&](const std::string& start) {
    return in_two_steps && !start.ends_with(then_finish_suffix) ? message(start, then_finish_suffix) : start;
  };
  for (const Choice& choice : found.choices) {
    if (choice.describe().name == completed(name)) return choice;
  }
  for (const GemmCandidate& refused : found.refusals) {
    if (refused.name == completed(name) || refused.name == completed(entry->info().name)) {
      fail<Error::Kind::unsupported>(subject, "cannot serve this problem: ", refused.refusal);
    }
  }
  fail<Error::Kind::unsupported>(subject, "is not a schedule that the entry offers for this problem");
}

/// The tuning table's choice if it is on offer, or else the cheapest.
Choice best_choice(std::string_view call, const GemmProblem& problem, const GemmOptions& options,
                   std::size_t workspace_bytes) {
  const Survey found = survey(problem, workspace_bytes);
  if (options.tuning != nullptr) {
    const std::string_view tuned = TunedChoices::of(*options.tuning).kernel_for(problem);
    for (const Choice& choice : found.choices) {
      if (!tuned.empty() && choice.describe().name == tuned) return choice;
    }
  }
  // The references refuse nothing, and need no workspace but for the first of two steps.
  if (found.choices.empty()) {
    fail(call, ": workspace has ", workspace_bytes, " aligned bytes, but ",
         problem.gated() ? "swiglu" : "an FP8 output", " needs ", unfinished_bytes(problem),
         " for the FP32 result of this problem");
  }
  const Choice& cheapest = found.choices.front();
  // Taking another family only from the M at which the workspace runs out would change bits.
  if (problem.allowance.batch_invariant && found.cramped_family < cheapest.kernel->family()) {
    fail(call, ": batch_invariant is set and ", found.cramped_reason);
  }
  return cheapest;
}

/// All that a choice may depend on.
class PlanKey {
 public:
  PlanKey(const GemmProblem& problem, const GemmOptions& options) {
    const Allowance& allowance = problem.allowance;
    const Grouping& grouping = problem.grouping;
    add_bytes(problem.device.kind, problem.plain(), problem.activation, allowance.batch_invariant, allowance.constant_b,
              allowance.tf32, grouping.present(), grouping.kind);
    add(problem.device.index, problem.batches, problem.m, problem.n, problem.k, allowance.max_threads,
        allowance.max_sms, grouping.stride, grouping.expected_rows, usable_workspace(options),
        options.tuning == nullptr ? 0 : TunedChoices::of(*options.tuning).serial);
    for (const ScaledMatrix* factor : {&problem.a, &problem.b}) {
      add(factor->rows.block, factor->rows.origin, factor->columns.block, factor->columns.origin);
    }
    for (const Matrix* matrix : {&problem.a.values, &problem.a.scales, &problem.b.values, &problem.b.scales, &problem.c,
                                 &problem.bias, &problem.d, &problem.d_scales}) {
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

  template <class... Values>
  void add_bytes(Values... values) {
    add(__builtin_bit_cast(std::uint64_t, std::array{static_cast<std::uint8_t>(values)...}));
  }

  std::array<std::uint64_t, 52> words_{};
  std::size_t size_ = 0;
  std::uint64_t hash_ = 0;
};

}  // namespace

std::size_t usable_workspace(const GemmOptions& options) {
  if (!options.workspace) return std::numeric_limits<std::size_t>::max();
  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(options.workspace->data()) % workspace_alignment;
  return options.workspace->size() - std::min(padding, options.workspace->size());
}

GemmCandidate Choice::describe() const {
  std::string name = kernel->info().name;
  if (offer.schedule.split > 1) name += "/split" + std::to_string(offer.schedule.split);
  if (offer.schedule.stream_k) name += "/stream-k";
  if (then_finish) name += then_finish_suffix;
  return {std::move(name), {}, offer.microseconds, offer.workspace_bytes};
}

std::vector<GemmCandidate> candidates(const GemmProblem& problem, const GemmOptions& options) {
  if (problem.empty()) return {};
  const Survey found = survey(problem, usable_workspace(options));
  std::vector<GemmCandidate> all;
  all.reserve(found.choices.size() + found.refusals.size());
  for (const Choice& choice : found.choices) all.push_back(choice.describe());
  all.insert(all.end(), found.refusals.begin(), found.refusals.end());
  return all;
}

Choice plan(std::string_view call, const GemmProblem& problem, const GemmOptions& options) {
  if (!options.kernel.empty()) return named_choice(call, problem, options);

  // One cache per thread needs no lock. It holds a server's working set of shapes, and starts afresh past that.
  constexpr std::size_t most_plans = 8192;
  thread_local std::unordered_map<PlanKey, Choice, PlanKey::Hash> cache;
  const PlanKey key(problem, options);
  if (const auto known = cache.find(key); known != cache.end()) return known->second;

  const Choice best = best_choice(call, problem, options, usable_workspace(options));
  if (cache.size() == most_plans) cache.clear();
  cache.emplace(key, best);
  return best;
}

Choice frugal_plan(std::string_view call, const GemmProblem& problem, const GemmOptions& options) {
  return best_choice(call, problem, options, problem.mixes_columns() ? unfinished_bytes(problem) : 0);
}

}  // namespace estoc::detail

#include "bench/rerun.hpp"

#include <algorithm>
#include <limits>

#include "text.hpp"

namespace estoc::cli {
namespace {

constexpr int least_rerun_samples = 5;

using Rows = std::vector<std::size_t>;

/// The first of equals. A row with no time comes last.
std::size_t fastest_row(const Rows& rows, const Outcome& outcome) {
  return *std::ranges::min_element(rows, {}, [&](std::size_t row) {
    return outcome.results[row].microseconds.value_or(std::numeric_limits<double>::infinity());
  });
}

/// The planner's kernel: its row in the sweep or, if it was not swept, the plain call.
std::optional<std::size_t> default_row(const Rows& candidates, const Outcome& outcome) {
  const Result* const plain = outcome.fastest(Role::estoc);
  if (plain == nullptr) return std::nullopt;
  for (const std::size_t row : candidates) {
    if (outcome.results[row].kernel == plain->kernel) return row;
  }
  return static_cast<std::size_t>(plain - outcome.results.data());
}

void rerun(BenchDevice& device, const Trial& trial, const Rows& rows, int samples, Outcome& outcome) {
  Trial again{.load = trial.load, .prelude = trial.prelude};
  for (const std::size_t row : rows) {
    again.providers.push_back(trial.providers[row]);
    again.providers.back().role = Role::variant;  // Unlike candidates, these all get every sample.
  }
  const Outcome second = run_trial(device, again, std::max(samples, least_rerun_samples));
  outcome.fatal = second.fatal;
  for (std::size_t place = 0; place < rows.size(); ++place) {
    Result& result = outcome.results[rows[place]];
    result = second.results[place];
    result.role = trial.providers[rows[place]].role;
    if (result.role == Role::candidate) append(result.note, "rerun");
  }
}

}  // namespace

void choose_by_rerun(BenchDevice& device, const Trial& trial, int samples, Outcome& outcome) {
  Rows field;
  for (std::size_t row = 0; row < outcome.results.size(); ++row) {
    if (outcome.results[row].role == Role::candidate && outcome.results[row].microseconds) field.push_back(row);
  }
  if (field.empty() || !outcome.fatal.empty()) return;
  const std::optional<std::size_t> planned = default_row(field, outcome);
  if (!planned || std::ranges::count(trial.providers, Role::candidate, &Provider::role) == 1) {
    outcome.choice = fastest_row(field, outcome);
    return;
  }

  // A rerun may leave a third candidate in the lead, on its time from the sweep. That one then joins the next rerun.
  field.insert(field.begin(), *planned);
  Rows finalists{*planned};
  std::size_t leader = fastest_row(field, outcome);
  while (std::ranges::count(finalists, leader) == 0) {
    finalists.push_back(leader);
    rerun(device, trial, finalists, samples, outcome);
    if (!outcome.fatal.empty()) return;
    leader = fastest_row(field, outcome);
  }
  if (outcome.results[leader].microseconds) outcome.choice = leader;
}

}  // namespace estoc::cli

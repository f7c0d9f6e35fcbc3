#pragma once

#include <cmath>

#include "core/dispatch.hpp"

namespace estoc::detail {

/// Adds to a table the choice that `options.kernel` names. `output` is what to call the result in an error.
template <Problem P>
void record_choice(TuningTable& table, const P& problem, const CallOptions& options, std::string_view output,
                   const View& view, double microseconds) {
  if (options.kernel.empty()) fail("tuning: options.kernel is empty, but it must name the choice to record");
  if (problem.empty()) fail("tuning: ", output, " is ", view.shape(), ", but an empty problem runs no kernel");
  if (!std::isfinite(microseconds) || microseconds < 0) {
    fail("tuning: microseconds is ", microseconds, ", but it must be finite and not negative");
  }
  const std::optional<TuningLine> line = problem.tuning_line();
  if (!line) fail("tuning: the call has groups, but a table holds no choice for such a call");
  ChoicesByDevice all = TunedChoices::of(table).by_device;
  all[device_text(problem.device)][problem_text(P::operation, problem.device, problem.limits, *line)] = {
      named_choice(problem, options).name(), microseconds};
  TunedChoices::replace(table, std::move(all));
}

}  // namespace estoc::detail

// The inside of a tuning table.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include <estoc/tuning.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

struct TunedChoice {
  std::string kernel;
  double microseconds = 0;
};

/// By device, then by problem, each spelt as the text form spells it. A problem starts with its operation's name.
using ChoicesByDevice = std::map<std::string, std::map<std::string, TunedChoice>>;

/// Never changed once a table holds it.
struct TunedChoices {
  explicit TunedChoices(ChoicesByDevice choices);

  static const TunedChoices& of(const TuningTable& table) { return *table.choices_; }
  static void replace(TuningTable& table, ChoicesByDevice choices);

  /// The name of the candidate to prefer; empty for none.
  [[nodiscard]] std::string kernel_for(Device device, const std::string& problem) const;

  ChoicesByDevice by_device;
  std::uint64_t serial;  // Never 0 and, unlike an address, never reused: cached plans are keyed by it.
};

inline std::uint64_t serial_of(const TuningTable* table) {
  return table == nullptr ? 0 : TunedChoices::of(*table).serial;
}

std::string device_text(Device device);
std::string problem_text(const Operation& operation, Device device, const CallLimits& limits, TuningLine line);

/// `source` names the text in errors.
ChoicesByDevice parse_choices(std::string_view text, std::string_view source);
std::string print_choices(const ChoicesByDevice& choices);

/// The name of the candidate that a table, if there is one, prefers for a problem; empty for none.
template <Problem P>
std::string tuned_name(const TuningTable* table, const P& problem) {
  // A choice is for one size, so following it could make a row's bits depend on the number of rows.
  if (table == nullptr || problem.limits.batch_invariant) return {};
  const std::optional<TuningLine> line = problem.tuning_line();
  if (!line) return {};
  return TunedChoices::of(*table).kernel_for(problem.device,
                                             problem_text(P::operation, problem.device, problem.limits, *line));
}

}  // namespace estoc::detail

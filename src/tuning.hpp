// The inside of a tuning table.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include <estoc/tuning.hpp>

#include "problem.hpp"

namespace estoc::detail {

struct TunedChoice {
  std::string kernel;
  double microseconds = 0;
};

/// By device, then by problem, each spelt as the text form spells it.
using ChoicesByDevice = std::map<std::string, std::map<std::string, TunedChoice>>;

/// Never changed once a table holds it.
struct TunedChoices {
  explicit TunedChoices(ChoicesByDevice choices);

  static const TunedChoices& of(const TuningTable& table) { return *table.choices_; }

  /// The name of the candidate to prefer; empty for none.
  [[nodiscard]] std::string_view kernel_for(const GemmProblem& problem) const;

  ChoicesByDevice by_device;
  std::uint64_t serial;  // Never 0 and, unlike an address, never reused: cached plans are keyed by it.
};

std::string device_text(Device device);
std::string problem_text(const GemmProblem& problem);

/// `source` names the text in errors.
ChoicesByDevice parse_choices(std::string_view text, std::string_view source);
std::string print_choices(const ChoicesByDevice& choices);

}  // namespace estoc::detail

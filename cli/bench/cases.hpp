// What to measure: the named suites, and shapes given, read or drawn at random.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/provider_options.hpp"
#include "bench/selection.hpp"
#include "bench/trial.hpp"
#include "values.hpp"

namespace estoc::cli {

struct Case {
  std::string suite;
  std::string name;
  std::string type;  // The report gives a suite's geometric mean for each type separately.
  Device device;
  std::function<Trial(BenchDevice&, const ProviderOptions&)> prepare;
};

/// Names a case "type:name" or "type:name:label", where the suite's name does not tell these.
Case labelled(Case plain, std::string_view label = "");

/// At least one. A selection that names nothing gives the `quick` suite.
std::vector<Case> select_cases(const Selection& selection);

}  // namespace estoc::cli

// What to measure: the named suites, and shapes given, read or drawn at random.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/gemm_trial.hpp"
#include "bench/selection.hpp"

namespace estoc::cli {

struct Case {
  std::string suite;
  std::string name;
  DType type = DType::f32;  // A suite's means are taken apart for each type.
  Device device;
  std::function<Trial(Rig&, const Lineup&)> prepare;
};

/// At least one. A selection that names nothing gives the `quick` suite.
std::vector<Case> select_cases(const Selection& selection);

}  // namespace estoc::cli

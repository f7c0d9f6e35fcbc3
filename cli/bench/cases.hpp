// What to measure: the named suites, and shapes given, read or drawn at random.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/selection.hpp"
#include "bench/trial.hpp"
#include "values.hpp"

namespace estoc::cli {

class Peer;

/// Which providers a trial gets beside estoc's plain call.
struct Lineup {
  Pattern sweep;      // Names the candidates to time one by one. Empty for none.
  double within = 0;  // Leaves out those estimated at more than this many times the cheapest. 0 for no limit.
  bool constant_b = false;
  bool host_time = false;
  int threads = 0;
  const TuningTable* tuning = nullptr;
  bool with_peers = false;
  Peer* peer = nullptr;  // The device's library of products, if it loaded.
};

struct Case {
  std::string suite;
  std::string name;
  std::string type;  // A suite's means are taken apart for each type.
  Device device;
  std::function<Trial(Rig&, const Lineup&)> prepare;
};

/// Names a case "type:name" or "type:name:label", where the suite's name does not tell these.
Case labelled(Case plain, std::string_view label = "");

/// At least one. A selection that names nothing gives the `quick` suite.
std::vector<Case> select_cases(const Selection& selection);

}  // namespace estoc::cli

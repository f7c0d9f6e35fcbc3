#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include <estoc/tuning.hpp>

#include "values.hpp"

namespace estoc::cli {

class Peers;

/// Which providers the command line asks a trial to time beside estoc's plain call. They apply to any operation.
struct ProviderOptions {
  Pattern sweep;      // Matches the candidates to time one by one. Empty for no sweep.
  double within = 0;  // Leaves out candidates estimated at more than this many times the cheapest. 0 for no limit.
  bool host_time = false;
  int threads = 0;
  const TuningTable* tuning = nullptr;
  Peers* peers = nullptr;                    // Null leaves the other libraries out.
  std::vector<std::string_view> variants{};  // Settings that only some operations have, such as "constant-b".
  bool choose = false;                       // Whether to pick the kernel that a tuning table should hold.

  [[nodiscard]] bool has_variant(std::string_view name) const {
    return std::find(variants.begin(), variants.end(), name) != variants.end();
  }
};

}  // namespace estoc::cli

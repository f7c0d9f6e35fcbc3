#pragma once

#include "bench/selection.hpp"

namespace estoc::cli {

struct BenchArguments {
  Selection selection;
  std::string tuning;
  bool all_kernels = false;
  bool constant_b = false;
  bool no_peers = false;
  bool host_time = false;
};

/// `estoc bench`: verifies and times estoc beside its peers.
int run_bench(const BenchArguments& arguments);

}  // namespace estoc::cli

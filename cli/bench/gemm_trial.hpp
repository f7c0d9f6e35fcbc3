#pragma once

#include <memory>

#include "bench/gemm_operands.hpp"
#include "bench/peers.hpp"
#include "values.hpp"

namespace estoc::cli {

/// Which providers a trial gets beside estoc's plain call.
struct Lineup {
  Pattern sweep;      // Names the candidates to time one by one. Empty for none.
  double within = 0;  // Leaves out those estimated at more than this many times the cheapest. 0 for no limit.
  bool constant_b = false;
  bool host_time = false;
  int threads = 0;
  const TuningTable* tuning = nullptr;
  Peer* peer = nullptr;
};

Trial gemm_trial(Rig& rig, const std::shared_ptr<const GemmOperands>& operands, const Lineup& lineup);

}  // namespace estoc::cli

// How `estoc tune` picks a kernel. The fastest of many noisy times is often only the luckiest, so it must win again.
#pragma once

#include "bench/trial.hpp"

namespace estoc::cli {

/// Sets `outcome.choice` to a candidate that beat the planner's kernel in an interleaved rerun, or else to that kernel.
/// The rerun's times replace the sweep's. A sweep of a single candidate is an order to use it, and is obeyed.
/// The trial must have no peers, so that its providers and the outcome's results correspond.
void choose_by_rerun(BenchDevice& device, const Trial& trial, int samples, Outcome& outcome);

}  // namespace estoc::cli

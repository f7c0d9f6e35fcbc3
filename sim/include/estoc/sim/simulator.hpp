// Control of the simulated GPU. Kernels and their launch code need nothing from here.
#pragma once

#include <cstdint>
#include <string>

namespace estoc::sim {

struct Settings {
  /// Few, so that a persistent block gets several tiles of a small problem. An H100 has 132.
  int multiprocessors = 8;
  /// Picks the order of clusters, warps and asynchronous operations.
  std::uint64_t seed = 0;
  /// The card to pose as: 90 (H100), 80 (A100), 86 (A10) or 89 (L4). What that card lacks is a fault. The estoc library
  /// asks once what a GPU is, so choose before its first call.
  int compute_capability = 90;
  /// If false, instrumented kernels run as if they were not, and so sooner: no race is found, and nothing is profiled.
  bool instrumented = true;
};

/// At first the defaults, or what the environment variables ESTOC_SIM_SMS, ESTOC_SIM_SEED, ESTOC_SIM_CC and
/// ESTOC_SIM_INSTRUMENTED say.
[[nodiscard]] Settings settings();

/// Applies to the whole process. The same launches, from this call on and on this host thread, run in the same order.
/// Throws `std::invalid_argument` unless there are 1 to 1024 multiprocessors, on one of those cards.
void configure(const Settings& wanted);

/// The explanation of the latest CUDA call that failed on this host thread, or nothing if none has.
[[nodiscard]] std::string last_fault();

}  // namespace estoc::sim

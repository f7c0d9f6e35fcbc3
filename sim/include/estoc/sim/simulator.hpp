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
};

/// At first the defaults, or what the environment variables ESTOC_SIM_SMS and ESTOC_SIM_SEED say.
[[nodiscard]] Settings settings();

/// Applies to the whole process. The same launches, from this call on and on this host thread, run in the same order.
/// Throws `std::invalid_argument` unless there are 1 to 1024 multiprocessors.
void configure(const Settings& wanted);

/// The explanation of the latest CUDA call that failed on this host thread, or nothing if none has.
[[nodiscard]] std::string last_fault();

}  // namespace estoc::sim

// What differs between the cards that the simulator can pose as.
#pragma once

#include <array>

#include "hardware.hpp"

namespace estoc::sim::detail {

constexpr int ada = 89;
constexpr int hopper = 90;

struct Card {
  const char* name;
  int compute_capability;
  int shared_bytes_per_multiprocessor;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;

  [[nodiscard]] int shared_bytes_per_block() const { return shared_bytes_per_multiprocessor - reserved_shared_bytes; }
};

inline constexpr std::array cards{
    Card{"simulated V100", 70, 96 << 10, 2048, 32},      Card{"simulated A100", 80, 164 << 10, 2048, 32},
    Card{"simulated A10", 86, 100 << 10, 1536, 16},      Card{"simulated L4", ada, 100 << 10, 1536, 24},
    Card{"simulated H100", hopper, 228 << 10, 2048, 32},
};

/// The one that the settings name.
const Card& current_card();

}  // namespace estoc::sim::detail

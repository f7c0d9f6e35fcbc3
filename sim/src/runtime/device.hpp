#pragma once

#include <cstdint>

namespace estoc::sim::detail {

int current_device();
void check_device(int device);

/// Each launch of a host thread gets another order, so that repeating one tests something new.
std::uint64_t next_launch_seed();

}  // namespace estoc::sim::detail

#pragma once

#include <cstdint>

#include "runtime/context.hpp"

namespace estoc::sim::detail {

void check_device(int device);

/// Each launch of a host thread gets another order, so that repeating one tests something new.
std::uint64_t next_launch_seed();

}  // namespace estoc::sim::detail

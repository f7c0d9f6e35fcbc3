// Block, named and cluster barriers, which count threads.
#pragma once

#include "machine.hpp"

namespace estoc::sim::detail {

/// `__syncthreads` and the cluster barrier stop waiting for a thread that has exited.
void leave_barriers(const Thread& self);

}  // namespace estoc::sim::detail

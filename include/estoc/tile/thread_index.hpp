#pragma once

#include <estoc/arch/arch.hpp>

namespace estoc {

/// This thread's number in a block of any shape, in the order in which threads make up warps.
ESTOC_DEVICE int thread_index() {
  return static_cast<int>(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z));
}

}  // namespace estoc

#pragma once

#include <cuda_runtime.h>

namespace estoc::detail {

/// How many of a launch's clusters the current device runs at once. Counting also opts the kernel in to that much
/// shared memory and that size of cluster. Unlike `active_clusters` it throws nothing, so it needs none of the host's
/// library.
template <auto Kernel>
cudaError_t count_clusters(const cudaLaunchConfig_t& launch, int& count) {
  constexpr unsigned largest_portable_cluster = 8;
  cudaError_t status = cudaFuncSetAttribute(Kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            static_cast<int>(launch.dynamicSmemBytes));
  if (status == cudaSuccess && launch.gridDim.x > largest_portable_cluster) {
    status = cudaFuncSetAttribute(Kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  }
  return status == cudaSuccess ? cudaOccupancyMaxActiveClusters(&count, Kernel, &launch) : status;
}

}  // namespace estoc::detail

#pragma once

#include <array>

#include <estoc/tile/launch.hpp>

#include "core/message.hpp"
#include "cuda/backend.hpp"
#include "cuda/once_per.hpp"

namespace estoc::detail {

/// How many clusters of one kernel a context runs at once. The driver is asked once for each context and cluster size,
/// and asking also opts the kernel in to its shared memory there.
class ClusterCapacity {
 public:
  int get(cudaError_t (*ask)(const cudaLaunchConfig_t&, int&), Launch shape, int ctas, int gpu_index) const {
    const int capability = gpu_info(gpu_index).compute_capability;
    if (capability < 90) {
      fail<Error::Kind::unsupported>("max_active_clusters: ", Device::cuda(gpu_index), " is sm_", capability,
                                     ", but clusters need sm_90");
    }
    const gpu::DeviceScope current(Device::cuda(gpu_index));
    return by_size_.at(static_cast<std::size_t>(ctas - 1)).get(current.context(), [&] {
      shape.grid = shape.cluster = {static_cast<unsigned>(ctas)};
      int count = 0;
      const cudaError_t status = ask(LaunchConfig(shape, true).config, count);
      if (status == cudaErrorInvalidClusterSize) {  // A green context may hold no cluster so large.
        cudaGetLastError();
        return 0;
      }
      check_cuda(status, "opting in to shared memory and counting clusters");
      return count;
    });
  }

 private:
  mutable std::array<PerContext<int>, 16> by_size_;
};

}  // namespace estoc::detail

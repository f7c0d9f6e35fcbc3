#pragma once

#include <array>

#include <estoc/tile/launch.hpp>

#include "core/message.hpp"
#include "cuda/backend.hpp"
#include "cuda/per_device.hpp"

namespace estoc::detail {

/// How many clusters of one kernel a GPU runs at once. The driver is asked once for each GPU and cluster size, and
/// asking also opts the kernel in to its shared memory there.
class ClusterCapacity {
 public:
  int get(cudaError_t (*ask)(const cudaLaunchConfig_t&, int&), Launch shape, int ctas, int gpu_index) const {
    const int capability = gpu_info(gpu_index).compute_capability;
    if (capability < 90) {
      fail<Error::Kind::unsupported>("max_active_clusters: ", Device::cuda(gpu_index), " is sm_", capability,
                                     ", but clusters need sm_90");
    }
    return by_size_.at(static_cast<std::size_t>(ctas - 1)).get(gpu_index, [&] {
      const gpu::DeviceScope current(gpu_index);
      shape.grid = shape.cluster = {static_cast<unsigned>(ctas)};
      int count = 0;
      check_cuda(ask(LaunchConfig(shape, true).config, count), "opting in to shared memory and counting clusters");
      return count;
    });
  }

 private:
  mutable std::array<PerDevice<int>, 16> by_size_;
};

}  // namespace estoc::detail

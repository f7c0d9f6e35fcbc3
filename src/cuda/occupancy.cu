#include <estoc/kernel/common/count_clusters.hpp>

#include "cuda/cluster_capacity.hpp"

namespace estoc::detail {
namespace {

/// Never launched: it gives the driver a kernel to count clusters of.
__global__ void fill_an_sm() {}

}  // namespace

int gpu::max_active_full_clusters(ClusterShape cluster, int index) {
  static const ClusterCapacity capacity;
  const Launch shape{.block = {128}, .shared_bytes = static_cast<int>(gpu_info(index).shared_bytes_per_block)};
  return capacity.get(count_clusters<fill_an_sm>, shape, cluster.x * cluster.y * cluster.z, index);
}

}  // namespace estoc::detail

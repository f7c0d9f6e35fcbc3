#include <cuda_runtime.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include <estoc/sim/simulator.hpp>

#include "runtime/device.hpp"
#include "runtime/errors.hpp"
#include "runtime/stream.hpp"
#include "scheduler.hpp"

namespace estoc::sim::detail {
namespace {

std::mutex attributes_mutex;

/// Needs the lock. The registers and local memory that nvcc would use are unknown here, and read 0.
cudaFuncAttributes& stored_attributes(const void* kernel) {
  static std::map<std::pair<CUcontext, const void*>, cudaFuncAttributes> attributes;
  if (kernel == nullptr) refuse(cudaErrorInvalidDeviceFunction, "the kernel is null");
  const cudaFuncAttributes defaults{.maxThreadsPerBlock = max_threads_per_block,
                                    .ptxVersion = current_card().compute_capability,
                                    .binaryVersion = current_card().compute_capability,
                                    .maxDynamicSharedSizeBytes = default_shared_bytes,
                                    .preferredShmemCarveout = cudaSharedmemCarveoutDefault};
  return attributes.try_emplace({current_context(), kernel}, defaults).first->second;
}

cudaFuncAttributes attributes_of(const void* kernel) {
  const std::scoped_lock lock(attributes_mutex);
  return stored_attributes(kernel);
}

std::uint64_t volume(dim3 shape) { return std::uint64_t{shape.x} * shape.y * shape.z; }

void check_shape(const char* name, dim3 shape, dim3 limit, std::uint64_t max_volume) {
  if (volume(shape) == 0 || shape.x > limit.x || shape.y > limit.y || shape.z > limit.z || volume(shape) > max_volume) {
    refuse(cudaErrorInvalidConfiguration, name, " is ", shape, ", but must be from (1,1,1) to ", limit,
           ", and at most ", max_volume, " in all");
  }
}

int blocks_per_multiprocessor(const void* kernel, dim3 block, std::size_t shared_bytes) {
  check_shape("blockDim", block, {max_threads_per_block, max_threads_per_block, 64}, max_threads_per_block);
  if (shared_bytes > static_cast<std::size_t>(attributes_of(kernel).maxDynamicSharedSizeBytes)) return 0;
  const int warps = (static_cast<int>(volume(block)) + warp_size - 1) / warp_size;
  const Card& card = current_card();
  return std::min({card.blocks_per_multiprocessor, card.threads_per_multiprocessor / (warps * warp_size),
                   card.shared_bytes_per_multiprocessor / (static_cast<int>(shared_bytes) + reserved_shared_bytes)});
}

bool makes_dependent(const cudaLaunchAttribute& attribute) {
  return attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization &&
         attribute.val.programmaticStreamSerializationAllowed != 0;
}

void check_card_has(const cudaLaunchAttribute& attribute) {
  const Card& card = current_card();
  if (card.compute_capability >= hopper) return;
  if (attribute.id == cudaLaunchAttributeClusterDimension) {
    refuse(cudaErrorInvalidClusterSize, "the launch has a cluster dimension, but the ", card.name, " has no clusters");
  }
  if (makes_dependent(attribute)) {
    refuse(cudaErrorInvalidValue, "the launch may start early, but the ", card.name, " has no dependent launch");
  }
}

dim3 cluster_of(const void* kernel, const cudaLaunchConfig_t& config) {
  dim3 cluster;
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    check_card_has(attribute);
    if (attribute.id != cudaLaunchAttributeClusterDimension) continue;
    cluster = {attribute.val.clusterDim.x, attribute.val.clusterDim.y, attribute.val.clusterDim.z};
  }
  const unsigned limit = attributes_of(kernel).nonPortableClusterSizeAllowed != 0 ? max_cluster : max_portable_cluster;
  if (volume(cluster) == 0 || volume(cluster) > limit) {
    refuse(cudaErrorInvalidClusterSize, "the cluster is ", cluster, ", but must have 1 to 8 blocks, or up to 16 with ",
           "cudaFuncAttributeNonPortableClusterSizeAllowed");
  }
  const dim3 grid = config.gridDim;
  if (grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0) {
    refuse(cudaErrorInvalidClusterSize, "gridDim is ", grid, ", which is not a multiple of the cluster ", cluster);
  }
  return cluster;
}

/// A cluster lies within one GPC.
int resident_clusters(const void* kernel, const cudaLaunchConfig_t& config) {
  const int blocks = blocks_per_multiprocessor(kernel, config.blockDim, config.dynamicSmemBytes);
  const int size = static_cast<int>(volume(cluster_of(kernel, config)));
  int clusters = 0;
  for (int left = usable_multiprocessors(); left > 0; left -= multiprocessors_per_gpc) {
    clusters += std::min(left, multiprocessors_per_gpc) * blocks / size;
  }
  return clusters;
}

Launch checked_launch(const void* kernel, const cudaLaunchConfig_t& config) {
  constexpr unsigned max_blocks = 0x7FFF'FFFF;
  check_shape("gridDim", config.gridDim, {max_blocks, 65535, 65535}, max_blocks);
  const int allowed = attributes_of(kernel).maxDynamicSharedSizeBytes;
  if (config.dynamicSmemBytes > static_cast<std::size_t>(allowed)) {
    refuse(cudaErrorInvalidValue, "dynamicSmemBytes is ", config.dynamicSmemBytes, ", but the kernel's ",
           "cudaFuncAttributeMaxDynamicSharedMemorySize on device ", current_device(), " is ", allowed);
  }
  Launch launch{config.gridDim,
                config.blockDim,
                cluster_of(kernel, config),
                static_cast<std::uint32_t>(config.dynamicSmemBytes),
                resident_clusters(kernel, config),
                &current_card(),
                std::ranges::any_of(std::span(config.attrs, config.numAttrs), makes_dependent)};
  if (launch.resident_clusters == 0) {
    refuse(cudaErrorInvalidClusterSize, "a cluster of ", launch.cluster, " does not fit on ", usable_multiprocessors(),
           " multiprocessors");
  }
  return launch;
}

int checked_attribute(const char* name, int value, int lowest, int highest) {
  if (value < lowest || value > highest)
    refuse(cudaErrorInvalidValue, name, " is ", value, ", not ", lowest, " to ", highest);
  return value;
}

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, const BoundKernel& bound) {
  return runtime_call([&] {
    const std::shared_ptr<const void> closure(bound.closure, bound.destroy);
    Launch checked = checked_launch(bound.kernel, config);
    checked.kernel = [closure, call = bound.call] { call(closure.get()); };
    enqueue_kernel(config.stream, [checked, stream = config.stream] {
      // Kernels of different streams are not ordered at all, which the simulator does not check.
      thread_local cudaStream_t previous_stream = nullptr;
      if (std::exchange(previous_stream, stream) != stream) previous_footprint() = {};
      Scheduler(checked, next_launch_seed()).run();
    });
  });
}

}  // namespace estoc::sim::detail

inline namespace estoc_simulated_cuda {

using namespace estoc::sim::detail;

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return runtime_call([&] {
    const std::scoped_lock lock(attributes_mutex);
    cudaFuncAttributes& attributes = stored_attributes(kernel);
    switch (attribute) {
      case cudaFuncAttributeMaxDynamicSharedMemorySize:
        attributes.maxDynamicSharedSizeBytes =
            checked_attribute("the shared memory size", value, 0, current_card().shared_bytes_per_block());
        return;
      case cudaFuncAttributePreferredSharedMemoryCarveout:
        attributes.preferredShmemCarveout = checked_attribute("the carveout", value, -1, 100);
        return;
      case cudaFuncAttributeNonPortableClusterSizeAllowed: attributes.nonPortableClusterSizeAllowed = value; return;
    }
    refuse(cudaErrorInvalidValue, "the simulator has no function attribute ", attribute);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return runtime_call([&] { required(attributes, "attributes") = attributes_of(kernel); });
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* kernel, const cudaLaunchConfig_t* config) {
  return runtime_call([&] { required(clusters, "clusters") = resident_clusters(kernel, required(config, "config")); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads,
                                                          std::size_t shared_bytes) {
  return runtime_call([&] { required(blocks, "blocks") = blocks_per_multiprocessor(kernel, threads, shared_bytes); });
}

}  // namespace estoc_simulated_cuda

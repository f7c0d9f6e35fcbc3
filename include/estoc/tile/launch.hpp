// Launching a kernel, with clusters, opt-in shared memory and programmatic dependent launch (PDL).
#pragma once

#include <cuda_runtime.h>

#include <estoc/tile/cuda_check.hpp>

// A file that launches kernels also gets the host side of their parts, which the parts' own headers leave out.
#include <estoc/dtype.hpp>
#include <estoc/layout/host.hpp>
#include <estoc/tile/geometry.hpp>

namespace estoc {

/// The most dynamic shared memory that a block can have on Hopper.
inline constexpr int hopper_shared_bytes = 227 * 1024;

/// The bytes to launch with, for a kernel that calls `arch::shared_memory<Storage>()`.
template <class Storage>
constexpr int shared_bytes_of() {
  static_assert(sizeof(Storage) <= hopper_shared_bytes, "a block has at most 227 KiB of shared memory");
  return sizeof(Storage);
}

/// The shape of a launch. `grid` counts blocks, and is a multiple of `cluster` along each axis.
struct Launch {
  dim3 grid{1};
  dim3 block{1};
  dim3 cluster{1};
  int shared_bytes = 0;
  cudaStream_t stream = nullptr;
  /// PDL: the kernel may start before the previous one in the stream ends, and calls `arch::wait_for_previous_kernel`.
  /// This needs Hopper or later.
  bool dependent = false;
};

namespace detail {

/// A `Launch` in the runtime's terms. `config` points into it, so it cannot move.
struct LaunchConfig {
  cudaLaunchAttribute attributes[2]{};
  cudaLaunchConfig_t config{};

  explicit LaunchConfig(const Launch& shape, bool always_in_clusters = false) {
    config.gridDim = shape.grid;
    config.blockDim = shape.block;
    config.dynamicSmemBytes = static_cast<std::size_t>(shape.shared_bytes);
    config.stream = shape.stream;
    config.attrs = attributes;
    if (always_in_clusters || shape.cluster.x * shape.cluster.y * shape.cluster.z > 1) {
      cudaLaunchAttribute& cluster = attributes[config.numAttrs++];
      cluster.id = cudaLaunchAttributeClusterDimension;
      cluster.val.clusterDim = {shape.cluster.x, shape.cluster.y, shape.cluster.z};
    }
    if (shape.dependent) {
      cudaLaunchAttribute& overlap = attributes[config.numAttrs++];
      overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      overlap.val.programmaticStreamSerializationAllowed = 1;
    }
  }

  LaunchConfig(const LaunchConfig&) = delete;
  LaunchConfig& operator=(const LaunchConfig&) = delete;
  ~LaunchConfig() = default;
};

}  // namespace detail

/// Opts a kernel in to the shared memory and the cluster size of `shape`, on the current device.
template <class... Parameters>
void prepare(void (*kernel)(Parameters...), const Launch& shape) {
  if (shape.shared_bytes > 48 * 1024) {
    check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared_bytes),
               "opting in to shared memory");
  }
  if (shape.cluster.x * shape.cluster.y * shape.cluster.z > 8) {
    check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
               "opting in to large clusters");
  }
}

/// For a kernel that `prepare` has already seen on this device.
template <class... Parameters, class... Arguments>
void launch_prepared(void (*kernel)(Parameters...), const Launch& shape, const Arguments&... arguments) {
  constexpr bool has_one_each = sizeof...(Arguments) == sizeof...(Parameters);
  static_assert(has_one_each, "a launch takes one argument for each of the kernel's parameters");
  if constexpr (has_one_each) {
    const detail::LaunchConfig launch(shape);
    check_cuda(cudaLaunchKernelEx(&launch.config, kernel, arguments...), "launching a kernel");
  }
}

/// Queues `kernel(arguments...)` on the current device, with the grid, block, cluster and stream of `shape`. It first
/// opts the kernel in to that much shared memory and that size of cluster. An empty grid launches nothing. Throws
/// `Error` if CUDA refuses, or on the simulator if the kernel faults.
///
///     launch(transpose, {.grid = tiles, .block = 256, .shared_bytes = shared_bytes_of<Tile>()}, in, out);
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Launch& shape, const Arguments&... arguments) {
  if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) return;
  prepare(kernel, shape);
  launch_prepared(kernel, shape, arguments...);
}

/// How many clusters of `shape` the current device runs at once: the size of a persistent grid. The grid is ignored.
template <class... Parameters>
int active_clusters(void (*kernel)(Parameters...), Launch shape) {
  prepare(kernel, shape);
  shape.grid = shape.cluster;
  shape.dependent = false;
  const detail::LaunchConfig launch(shape, true);
  int clusters = 0;
  check_cuda(cudaOccupancyMaxActiveClusters(&clusters, kernel, &launch.config), "counting active clusters");
  return clusters;
}

}  // namespace estoc

// Running a kernel over an `Extent`, however large.
#pragma once

#include <estoc/arch/arch.hpp>
#include <estoc/tile/geometry.hpp>
#include <estoc/tile/launch.hpp>

namespace estoc {

inline dim3 to_dim3(const Extent& extent) {
  return {static_cast<unsigned>(extent.x), static_cast<unsigned>(extent.y), static_cast<unsigned>(extent.z)};
}

/// A launch for a kernel that calls `for_each_index(extent, ...)`.
inline Launch launch_covering(const Extent& extent, cudaStream_t stream = nullptr, int max_threads = 256) {
  const Extent block = choose_block(extent, max_threads);
  return {.grid = to_dim3(grid_covering(extent, block)), .block = to_dim3(block), .stream = stream};
}

/// Calls `visit(x, y, z)` for this block's share of `blocks`: once, unless the grid is smaller than they are.
template <class Visit>
ESTOC_DEVICE void for_each_block(const Extent& blocks, Visit visit) {
  for (std::int64_t z = blockIdx.z; z < blocks.z; z += gridDim.z) {
    for (std::int64_t y = blockIdx.y; y < blocks.y; y += gridDim.y) {
      for (std::int64_t x = blockIdx.x; x < blocks.x; x += gridDim.x) visit(x, y, z);
    }
  }
}

/// Calls `visit(x, y, z)` for this thread's share of the elements of `extent`.
template <class Visit>
ESTOC_DEVICE void for_each_index(const Extent& extent, Visit visit) {
  const auto spread = [](unsigned blocks, unsigned threads) { return std::int64_t{blocks} * threads; };
  for (auto z = spread(blockIdx.z, blockDim.z) + threadIdx.z; z < extent.z; z += spread(gridDim.z, blockDim.z)) {
    for (auto y = spread(blockIdx.y, blockDim.y) + threadIdx.y; y < extent.y; y += spread(gridDim.y, blockDim.y)) {
      for (auto x = spread(blockIdx.x, blockDim.x) + threadIdx.x; x < extent.x; x += spread(gridDim.x, blockDim.x)) {
        visit(x, y, z);
      }
    }
  }
}

}  // namespace estoc

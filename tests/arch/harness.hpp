// What tests of single kernels share, on the GPU and on the simulator.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <vector>

#include <estoc/arch/arch.hpp>

namespace estoc::test {

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

template <class T>
class DeviceArray {
 public:
  /// Every bit is set, which makes a float NaN.
  explicit DeviceArray(std::size_t size) : size_(size) {
    check(cudaMalloc(&data_, size * sizeof(T)));
    check(cudaMemset(data_, 0xFF, size * sizeof(T)));
  }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    check(cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  [[nodiscard]] T* data() const { return data_; }

  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(size_);
    check(cudaMemcpy(values.data(), data_, size_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  std::size_t size_;
};

/// The values of `element(0)` to `element(size - 1)`.
template <class T, class Element>
std::vector<T> tabulate(int size, Element element) {
  std::vector<T> values;
  values.reserve(size);
  for (int i = 0; i < size; ++i) values.push_back(static_cast<T>(element(i)));
  return values;
}

/// From -2 to 2, with no pattern that a wrong index could match. Products and their sums are exact in every type.
inline int small_integer(int operand, int row, int k) {
  std::uint32_t mixed = (static_cast<std::uint32_t>(operand) << 24 | row << 12 | k) * 0x9E3779B1U;
  mixed = (mixed ^ mixed >> 15) * 0x85EBCA6BU;
  return static_cast<int>((mixed >> 16) % 5) - 2;
}

/// Of rows of the `small_integer` operands 0 and 1.
inline int dot_product(int row, int column, int depth) {
  int sum = 0;
  for (int k = 0; k < depth; ++k) sum += small_integer(0, row, k) * small_integer(1, column, k);
  return sum;
}

struct Geometry {
  dim3 grid = 1;
  dim3 block = 32;
  dim3 cluster = 1;
  std::size_t shared_bytes = 0;
};

/// A kernel that hangs would hold the GPU for ever. Only the end of its process stops it.
inline cudaError_t finish_or_exit() {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  cudaError_t status = cudaErrorNotReady;
  while ((status = cudaStreamQuery(nullptr)) == cudaErrorNotReady) {
    if (std::chrono::steady_clock::now() < deadline) continue;
    std::puts("The kernel has run for 5 seconds, and is taken to hang.");
    std::fflush(stdout);
    std::_Exit(EXIT_FAILURE);
  }
  return status;
}

template <class... Parameters, class... Arguments>
cudaError_t try_run(void (*kernel)(Parameters...), const Geometry& geometry, const Arguments&... arguments) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(geometry.shared_bytes)));
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {geometry.cluster.x, geometry.cluster.y, geometry.cluster.z};
  const bool clustered = geometry.cluster.x * geometry.cluster.y * geometry.cluster.z > 1;
  const cudaLaunchConfig_t config{geometry.grid, geometry.block, geometry.shared_bytes,
                                  nullptr,       &cluster,       clustered ? 1U : 0U};
  const cudaError_t error = cudaLaunchKernelEx(&config, kernel, arguments...);
  return error == cudaSuccess ? finish_or_exit() : error;
}

template <class... Parameters, class... Arguments>
void run(void (*kernel)(Parameters...), const Geometry& geometry, const Arguments&... arguments) {
  check(try_run(kernel, geometry, arguments...));
}

/// The arguments of `cuTensorMapEncodeTiled`, innermost axis first.
struct MapSpec {
  void* base = nullptr;
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT16;
  std::array<cuuint64_t, 6> extents{};
  std::array<cuuint64_t, 5> strides{};
  std::array<cuuint32_t, 6> box{};
  int swizzle_bytes = 0;
  cuuint32_t rank = 3;
  std::array<cuuint32_t, 6> element_strides{1, 1, 1, 1, 1, 1};
};

inline CUresult try_encode(arch::TensorMap& map, const MapSpec& spec) {
  void* entry = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &entry, 12000, cudaEnableDefault));
  const auto swizzle = static_cast<CUtensorMapSwizzle>(spec.swizzle_bytes == 128 ? 3 : spec.swizzle_bytes / 32);
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(entry)(
      reinterpret_cast<CUtensorMap*>(&map), spec.type, spec.rank, spec.base, spec.extents.data(), spec.strides.data(),
      spec.box.data(), spec.element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

inline arch::TensorMap encode(const MapSpec& spec) {
  arch::TensorMap map{};
  if (try_encode(map, spec) != CUDA_SUCCESS) throw std::runtime_error("cuTensorMapEncodeTiled refused the map");
  return map;
}

/// Where a byte goes in a tile that is aligned to 1024: chunks of 16 bytes trade places by their 128-byte line.
inline int swizzle(int offset, int swizzle_bytes) {
  if (swizzle_bytes == 0) return offset;
  const int chunks = swizzle_bytes / 16;
  return offset ^ offset / 128 % chunks * 16;
}

/// Add `address_field` to name a tile.
ESTOC_HOST_DEVICE std::uint64_t descriptor(int offset, int leading_bytes, int stride_bytes, int swizzle_bytes) {
  const std::uint64_t mode = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : swizzle_bytes == 32 ? 3 : 0;
  return static_cast<std::uint64_t>(offset / 16) | static_cast<std::uint64_t>(leading_bytes / 16) << 16 |
         static_cast<std::uint64_t>(stride_bytes / 16) << 32 | mode << 62;
}

ESTOC_DEVICE std::uint64_t address_field(const void* tile) { return (arch::shared_address(tile) & 0x3FFFF) / 16; }

ESTOC_DEVICE void cluster_sync() {
  arch::cluster_arrive();
  arch::cluster_wait();
}

/// Every thread calls this, and may then use the barrier in any block of its cluster.
ESTOC_DEVICE void set_up(arch::Barrier& barrier, int arrivals) {
  if (threadIdx.x == 0) arch::barrier_init(barrier, arrivals);
  arch::fence_barrier_init();
  cluster_sync();
}

template <class Value, int Registers>
ESTOC_DEVICE void pin_all(Value (&sum)[Registers]) {
  ESTOC_UNROLL
  for (int i = 0; i < Registers; ++i) arch::pin(sum[i]);
}

}  // namespace estoc::test

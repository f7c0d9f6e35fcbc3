// Devices and memory, through the CUDA runtime.
#include <cuda_runtime.h>

#include <cstdint>

#include <estoc/tile/cuda_check.hpp>

#include "core/message.hpp"
#include "cuda/backend.hpp"
#include "cuda/once_per.hpp"

namespace estoc {
namespace {

struct Census {
  int count = 0;
  std::string why_none;
};

const Census& census() {
  static const Census found = [] {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess) return Census{count, "CUDA reports none"};
    cudaGetLastError();
    return Census{0, cudaGetErrorString(status)};
  }();
  return found;
}

void require_gpu(int index) {
  const Census& gpus = census();
  if (index >= 0 && index < gpus.count) return;
  if (gpus.count == 0) {
    detail::fail<Error::Kind::device>("device is ", Device::cuda(index), ", but there is no GPU: ", gpus.why_none);
  }
  detail::fail<Error::Kind::device>("device is ", Device::cuda(index), ", but the GPUs are numbered 0 to ",
                                    gpus.count - 1);
}

GpuInfo query(int index) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
  const auto attribute = [index](cudaDeviceAttr which) {
    int value = 0;
    check_cuda(cudaDeviceGetAttribute(&value, which, index), "reading the GPU's properties");
    return static_cast<double>(value);
  };
  // Clocks are in kHz, and the bus carries two words a clock.
  const double bus_bytes = attribute(cudaDevAttrGlobalMemoryBusWidth) / 8;
  return {.name = properties.name,
          .compute_capability = properties.major * 10 + properties.minor,
          .sm_count = properties.multiProcessorCount,
          .shared_bytes_per_sm = static_cast<std::int64_t>(properties.sharedMemPerMultiprocessor),
          .shared_bytes_per_block = static_cast<std::int64_t>(properties.sharedMemPerBlockOptin),
          .l2_bytes = properties.l2CacheSize,
          .memory_bytes = static_cast<std::int64_t>(properties.totalGlobalMem),
          .clock_hertz = attribute(cudaDevAttrClockRate) * 1e3,
          .memory_bytes_per_second = attribute(cudaDevAttrMemoryClockRate) * 1e3 * 2 * bus_bytes};
}

/// The library's own, so that keeping its memory between calls changes nothing for the default pool's users. A pool
/// belongs to a device, and serves all of its contexts.
cudaMemPool_t create_pool(int index) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = index;
  cudaMemPool_t pool = nullptr;
  std::uint64_t kept_bytes = std::uint64_t{256} << 20;
  check_cuda(cudaMemPoolCreate(&pool, &properties), "creating a memory pool");
  check_cuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes), "creating a memory pool");
  return pool;
}

}  // namespace

int gpu_count() { return census().count; }

const GpuInfo& gpu_info(int index) {
  require_gpu(index);
  static auto& infos = *new detail::PerDevice<GpuInfo>;  // A static object's destructor may still ask.
  return infos.get(index, [index] { return query(index); });
}

namespace detail {

void* gpu::allocate(std::size_t bytes) {
  const RelaxedCapture relaxed;
  void* data = nullptr;
  if (bytes > 0) check_cuda(cudaMalloc(&data, bytes), message("buffer: allocating ", bytes, " bytes").c_str());
  return data;
}

void gpu::release(void* data) noexcept {
  const RelaxedCapture relaxed;
  cudaFree(data);
}

void gpu::copy(void* to, const void* from, std::size_t bytes) {
  const RelaxedCapture relaxed;
  check_cuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "buffer: copying");
  // A copy from pageable memory may return while its last part is still on the way.
  synchronize(nullptr);
}

void gpu::copy_and_wait(void* to, const void* from, std::size_t bytes, Stream stream) {
  const RelaxedCapture relaxed;
  check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(stream)), "copying");
  synchronize(stream);
}

void gpu::synchronize(Stream stream) {
  const RelaxedCapture relaxed;
  check_cuda(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "waiting for the GPU");
}

void* gpu::allocate_on_stream(int index, std::size_t bytes, Stream stream) {
  const RelaxedCapture relaxed;
  static PerDevice<cudaMemPool_t> pools;
  void* data = nullptr;
  const cudaMemPool_t& pool = pools.get(index, [index] { return create_pool(index); });
  const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool, static_cast<cudaStream_t>(stream));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check_cuda(status, "allocating scratch memory");
  return data;
}

void gpu::release_on_stream(void* data, Stream stream) noexcept {
  const RelaxedCapture relaxed;
  cudaFreeAsync(data, static_cast<cudaStream_t>(stream));
}

}  // namespace detail
}  // namespace estoc

// The simulator's stand-in for the header that nvcc includes in every .cu file.
#pragma once

#include <cuda_runtime_api.h>
#include <device_functions.h>

namespace estoc::sim::detail {

/// A kernel with its arguments. The launch takes over `closure`, since a graph may run it much later.
struct BoundKernel {
  const void* kernel;
  const void* closure;
  void (*call)(const void* closure);
  void (*destroy)(const void* closure);
};

cudaError_t launch(const cudaLaunchConfig_t& config, const BoundKernel& bound);

}  // namespace estoc::sim::detail

inline namespace estoc_simulated_cuda {

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a parameter may be a pointer.
  static_assert((sizeof(Parameters) + ... + 0) <= 32764, "a kernel's parameters take at most 32,764 bytes");
  const auto bind = [kernel](Parameters... parameters) { return [kernel, parameters...] { kernel(parameters...); }; };
  using Closure = decltype(bind(static_cast<Arguments&&>(arguments)...));
  return estoc::sim::detail::launch(
      *config, {reinterpret_cast<const void*>(kernel), new Closure(bind(static_cast<Arguments&&>(arguments)...)),
                [](const void* closure) { (*static_cast<const Closure*>(closure))(); },
                [](const void* closure) { delete static_cast<const Closure*>(closure); }});
}

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute, int value) {
  return cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), attribute, value);
}

template <class... Parameters>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*kernel)(Parameters...)) {
  return cudaFuncGetAttributes(attributes, reinterpret_cast<const void*>(kernel));
}

template <class... Parameters>
cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, void (*kernel)(Parameters...),
                                           const cudaLaunchConfig_t* config) {
  return cudaOccupancyMaxActiveClusters(clusters, reinterpret_cast<const void*>(kernel), config);
}

template <class... Parameters>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void (*kernel)(Parameters...), int threads,
                                                          std::size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, reinterpret_cast<const void*>(kernel), threads,
                                                       shared_bytes);
}

template <class T>
cudaError_t cudaMalloc(T** data, std::size_t bytes) {
  return cudaMalloc(reinterpret_cast<void**>(data), bytes);
}

template <class T>
cudaError_t cudaMallocAsync(T** data, std::size_t bytes, cudaStream_t stream) {
  return cudaMallocAsync(reinterpret_cast<void**>(data), bytes, stream);
}

template <class T>
cudaError_t cudaMallocFromPoolAsync(T** data, std::size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  return cudaMallocFromPoolAsync(reinterpret_cast<void**>(data), bytes, pool, stream);
}

}  // namespace estoc_simulated_cuda

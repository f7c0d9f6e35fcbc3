// The driver's functions are found at run time, so that a program starts on a machine with no driver.
#pragma once

#include <cudaTypedefs.h>
#include <cuda_runtime.h>

#include <estoc/tile/cuda_check.hpp>

#include "core/message.hpp"

/// The function `name`, as CUDA `version` declared it. The first use at each place looks it up.
#define ESTOC_DRIVER(name, version)                                                       \
  ([] {                                                                                   \
    static void* const in_driver = ::estoc::detail::gpu::driver_function(#name, version); \
    return reinterpret_cast<PFN_##name##_v##version>(in_driver);                          \
  }())

namespace estoc::detail::gpu {

/// Null if the driver is too old to have it.
inline void* find_in_driver(const char* name, unsigned version) {
  void* function = nullptr;
  if (cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault, nullptr) == cudaSuccess) {
    return function;
  }
  cudaGetLastError();
  return nullptr;
}

inline void* driver_function(const char* name, unsigned version) {
  if (void* const function = find_in_driver(name, version)) return function;
  fail<Error::Kind::device>("the driver has no ", name, ", which came with CUDA ", version / 1000, ".",
                            version % 1000 / 10);
}

/// The driver numbers its errors as the runtime does.
inline void check_driver(CUresult status, const char* action) { check_cuda(static_cast<cudaError_t>(status), action); }

}  // namespace estoc::detail::gpu

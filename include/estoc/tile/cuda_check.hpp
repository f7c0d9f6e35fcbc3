#pragma once

#include <cuda_runtime.h>

#include <string>

#include <estoc/error.hpp>

namespace estoc {

/// Throws an `Error` that says what was being done and why CUDA refused.
inline void check_cuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  const std::string reason = cudaGetErrorString(status);
  cudaGetLastError();  // It is reported here, so the caller's next check must not find it again.
  throw Error(Error::Kind::device, std::string(action) + " failed: " + reason);
}

}  // namespace estoc

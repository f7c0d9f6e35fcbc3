#include "runtime/errors.hpp"

#include <cuda_runtime_api.h>

#include <new>
#include <utility>

#include <estoc/sim/simulator.hpp>

namespace estoc::sim {
namespace {

thread_local cudaError_t unreported = cudaSuccess;
thread_local cudaError_t explained = cudaSuccess;
thread_local std::string explanation;

}  // namespace

std::string last_fault() { return explanation; }

cudaError_t detail::explain_failure(const std::function<void()>& call) {
  try {
    call();
    return cudaSuccess;
  } catch (const Fault& fault) {
    explanation = fault.what();
    explained = fault.code;
  } catch (const std::bad_alloc&) {
    explanation = "out of memory";
    explained = cudaErrorMemoryAllocation;
  } catch (const std::invalid_argument& error) {
    explanation = error.what();
    explained = cudaErrorInvalidValue;
  }
  return explained;
}

cudaError_t detail::runtime_call(const std::function<void()>& call) {
  const cudaError_t error = explain_failure(call);
  if (error != cudaSuccess) unreported = error;
  return error;
}

}  // namespace estoc::sim

inline namespace estoc_simulated_cuda {

using namespace estoc::sim;

cudaError_t cudaGetLastError() { return std::exchange(unreported, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return unreported; }

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "cudaSuccess";
    case cudaErrorInvalidValue: return "cudaErrorInvalidValue";
    case cudaErrorMemoryAllocation: return "cudaErrorMemoryAllocation";
    case cudaErrorInvalidConfiguration: return "cudaErrorInvalidConfiguration";
    case cudaErrorInsufficientDriver: return "cudaErrorInsufficientDriver";
    case cudaErrorInvalidDeviceFunction: return "cudaErrorInvalidDeviceFunction";
    case cudaErrorNoDevice: return "cudaErrorNoDevice";
    case cudaErrorInvalidDevice: return "cudaErrorInvalidDevice";
    case cudaErrorNoKernelImageForDevice: return "cudaErrorNoKernelImageForDevice";
    case cudaErrorInvalidResourceHandle: return "cudaErrorInvalidResourceHandle";
    case cudaErrorIllegalState: return "cudaErrorIllegalState";
    case cudaErrorNotReady: return "cudaErrorNotReady";
    case cudaErrorLaunchFailure: return "cudaErrorLaunchFailure";
    case cudaErrorStreamCaptureUnsupported: return "cudaErrorStreamCaptureUnsupported";
    case cudaErrorStreamCaptureInvalidated: return "cudaErrorStreamCaptureInvalidated";
    case cudaErrorInvalidClusterSize: return "cudaErrorInvalidClusterSize";
  }
  return "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaSuccess) return "no error";
  return error == explained ? explanation.c_str() : cudaGetErrorName(error);
}

}  // namespace estoc_simulated_cuda

// The calling thread's CUDA context and capture mode, which a call borrows and gives back.
#include <cstdint>
#include <utility>

#include "cuda/backend.hpp"
#include "cuda/driver.hpp"
#include "cuda/once_per.hpp"

namespace estoc::detail::gpu {
namespace {

thread_local const Context* context_of_scope = nullptr;

Context describe_context(CUcontext handle) {
  Context context;
  check_cuda(cudaGetDevice(&context.index), "finding the current GPU");
  context.usable = gpu_info(context.index);
  // A driver without this function has no green contexts.
  const auto ask = reinterpret_cast<PFN_cuCtxGetDevResource_v12040>(find_in_driver("cuCtxGetDevResource", 12040));
  CUdevResource share{};
  if (ask != nullptr && ask(handle, &share, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS && share.sm.smCount > 0) {
    context.usable.sm_count = static_cast<int>(share.sm.smCount);
  }
  return context;
}

/// Both are null if the thread has no context, or only one that has been destroyed.
std::pair<CUcontext, const Context*> current_context() {
  CUcontext handle = nullptr;
  check_driver(ESTOC_DRIVER(cuCtxGetCurrent, 4000)(&handle), "finding the current context");
  // A handle may be used again once its context is destroyed, but an ID may not.
  unsigned long long id = 0;
  if (handle == nullptr || ESTOC_DRIVER(cuCtxGetId, 12000)(handle, &id) != CUDA_SUCCESS) return {};
  static auto& known = *new OncePer<std::pair<CUcontext, std::uint64_t>, Context>;
  return {handle, &known.get({handle, id}, [handle] { return describe_context(handle); })};
}

}  // namespace

DeviceScope::DeviceScope(Device device) : outer_(context_of_scope) {
  if (device.kind != Device::Kind::cuda) return;
  context_ = outer_;
  if (outer_ != nullptr && outer_->index == device.index) return;
  gpu_info(device.index);  // Says why if there is no such GPU.
  const auto [handle, callers] = current_context();
  context_ = callers;
  if (callers == nullptr || callers->index != device.index) {
    const RelaxedCapture relaxed;  // This may create the primary context.
    int previous = 0;
    check_cuda(cudaGetDevice(&previous), "finding the current GPU");
    // A thread with no context keeps the one that its first call of the runtime would have given it anyway.
    if (previous != device.index) callers_device_ = previous;
    callers_context_ = handle;
    try {
      check_cuda(cudaSetDevice(device.index), "selecting the GPU");
      context_ = current_context().second;
      if (context_ == nullptr) fail<Error::Kind::device>("selecting ", device, " gave the thread no context");
    } catch (...) {
      restore();
      throw;
    }
  }
  context_of_scope = context_;
}

DeviceScope::~DeviceScope() {
  context_of_scope = outer_;
  restore();
}

void DeviceScope::restore() const noexcept {
  if (callers_device_ < 0) return;
  if (callers_context_ != nullptr) {
    ESTOC_DRIVER(cuCtxSetCurrent, 4000)(static_cast<CUcontext>(callers_context_));
  } else {
    const RelaxedCapture relaxed;
    cudaSetDevice(callers_device_);
  }
}

namespace {

int exchange_capture_mode(int wanted) {
  auto mode = static_cast<cudaStreamCaptureMode>(wanted);
  cudaThreadExchangeStreamCaptureMode(&mode);
  return mode;
}

}  // namespace

RelaxedCapture::RelaxedCapture() : mode_(exchange_capture_mode(cudaStreamCaptureModeRelaxed)) {}
RelaxedCapture::~RelaxedCapture() { exchange_capture_mode(mode_); }

}  // namespace estoc::detail::gpu

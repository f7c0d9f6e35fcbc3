// Contexts of a caller's own. Each is current on this thread while its object lives.
#pragma once

#include <future>

#include "cuda/driver.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {

using detail::gpu::check_driver;

inline CUcontext current_context() {
  CUcontext context = nullptr;
  check_driver(ESTOC_DRIVER(cuCtxGetCurrent, 4000)(&context), "finding the context");
  return context;
}

inline void make_current(CUcontext context) {
  check_driver(ESTOC_DRIVER(cuCtxSetCurrent, 4000)(context), "setting the context");
}

/// It has loaded no kernel, so every use in it is a first use.
struct OwnContext {
  CUcontext handle = nullptr;

  OwnContext() { check_driver(ESTOC_DRIVER(cuCtxCreate, 3020)(&handle, 0, 0), "creating a context"); }
  OwnContext(const OwnContext&) = delete;
  OwnContext& operator=(const OwnContext&) = delete;
  ~OwnContext() { ESTOC_DRIVER(cuCtxDestroy, 4000)(handle); }  // This also pops it.
};

struct GreenContext {
  CUcontext before = current_context();
  CUgreenCtx green = nullptr;
  CUcontext handle = nullptr;
  int sm_count = 0;

  explicit GreenContext(unsigned least_sms) {
    constexpr const char* action = "creating a green context";
    CUdevResource all{};
    CUdevResource share{};
    CUdevResourceDesc description = nullptr;
    unsigned groups = 1;
    check_driver(ESTOC_DRIVER(cuDeviceGetDevResource, 12040)(0, &all, CU_DEV_RESOURCE_TYPE_SM), action);
    check_driver(ESTOC_DRIVER(cuDevSmResourceSplitByCount, 12040)(&share, &groups, &all, nullptr, 0, least_sms),
                 action);
    check_driver(ESTOC_DRIVER(cuDevResourceGenerateDesc, 12040)(&description, &share, 1), action);
    check_driver(ESTOC_DRIVER(cuGreenCtxCreate, 12040)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM), action);
    check_driver(ESTOC_DRIVER(cuCtxFromGreenCtx, 12040)(&handle, green), action);
    sm_count = static_cast<int>(share.sm.smCount);
    make_current(handle);
  }
  GreenContext(const GreenContext&) = delete;
  GreenContext& operator=(const GreenContext&) = delete;
  ~GreenContext() {
    ESTOC_DRIVER(cuCtxSetCurrent, 4000)(before);
    ESTOC_DRIVER(cuGreenCtxDestroy, 12040)(green);
  }
};

/// Its A must be copied, so it needs scratch memory, and it runs two kernels.
inline GemmSpec needing_a_copy() { return {37, 40, 107, {{.storage = unaligned}}}; }

/// Runs `work` on a thread that has made no call yet.
template <class Work>
void on_a_new_thread(Work work) {
  std::async(std::launch::async, work).get();
}

}  // namespace estoc::test

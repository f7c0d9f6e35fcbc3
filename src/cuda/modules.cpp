// Loads whole modules, where CUDA would load each kernel at its first use.
#include <vector>

#include "cuda/backend.hpp"
#include "cuda/driver.hpp"
#include "cuda/module_anchor.hpp"

namespace estoc::detail::gpu {
namespace {

std::vector<const void*>& anchors() {
  static std::vector<const void*> all;
  return all;
}

}  // namespace

bool add_module(const void* kernel) {
  anchors().push_back(kernel);
  return true;
}

void load_modules() {
#if !defined(ESTOC_SIMULATOR)  // Its kernels are host functions.
  const RelaxedCapture relaxed;
  constexpr const char* action = "loading the kernels";
  for (const void* kernel : anchors()) {
    cudaFunction_t anchor = nullptr;
    check_cuda(cudaGetFuncBySymbol(&anchor, kernel), action);
    CUmodule module = nullptr;
    check_driver(ESTOC_DRIVER(cuFuncGetModule, 11000)(&module, anchor), action);
    unsigned count = 0;
    check_driver(ESTOC_DRIVER(cuModuleGetFunctionCount, 12040)(&count, module), action);
    std::vector<CUfunction> functions(count);
    check_driver(ESTOC_DRIVER(cuModuleEnumerateFunctions, 12040)(functions.data(), count, module), action);
    for (CUfunction function : functions) check_driver(ESTOC_DRIVER(cuFuncLoad, 12040)(function), action);
  }
#endif
}

}  // namespace estoc::detail::gpu

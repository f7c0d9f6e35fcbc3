// Each .cu file is a CUDA module, and the driver lists a module's kernels given any one of them. The build puts this
// header before each portable file, so `load_kernels` finds every instance of their templates without a list of them.
#pragma once

namespace estoc::detail::gpu {

/// Always true, so that it can initialise a constant.
bool add_module(const void* kernel);

#if defined(__CUDACC__)
static __global__ void module_anchor() {}

[[maybe_unused]] static const bool module_added = add_module(reinterpret_cast<const void*>(module_anchor));
#endif

}  // namespace estoc::detail::gpu

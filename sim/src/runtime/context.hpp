#pragma once

#include <cudaTypedefs.h>

#include <string_view>

namespace estoc::sim::detail {

/// The thread's context. As in CUDA, a thread that has none gets the primary context of device 0.
CUcontext current_context();
int current_device();
void use_primary_context(int device);

/// Those of the current context.
int usable_multiprocessors();

/// One of the driver's functions for contexts, or null.
void* context_function(std::string_view name);

}  // namespace estoc::sim::detail

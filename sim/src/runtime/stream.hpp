#pragma once

#include <driver_types.h>

#include <functional>

namespace estoc::sim::detail {

/// Does the work now or, if the stream is capturing, each time that its graph is launched.
void enqueue(cudaStream_t stream, std::function<void()> work);
/// The same for a kernel, which a dependent one may overlap.
void enqueue_kernel(cudaStream_t stream, std::function<void()> work);

/// For a call that no graph can hold: it fails, and spoils the capture, unless the capture modes allow it.
void forbid_during_capture(const char* call);

/// The same, unless `stream` is capturing: then the call becomes a node of its graph.
void forbid_beside_capture(const char* call, cudaStream_t stream);

}  // namespace estoc::sim::detail

#pragma once

#include <driver_types.h>

#include <functional>

namespace estoc::sim::detail {

/// Does the work now or, if the stream is capturing, each time that its graph is launched.
void enqueue(cudaStream_t stream, std::function<void()> work);

/// For a call that no graph can hold: it fails, and spoils the capture, unless the capture modes allow it.
void forbid_during_capture(const char* call);

}  // namespace estoc::sim::detail

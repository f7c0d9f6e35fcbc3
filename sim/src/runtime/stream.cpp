#include "runtime/stream.hpp"

#include <cuda_runtime_api.h>

#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/errors.hpp"
#include "watch/footprint.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {};
// NOLINTEND(readability-identifier-naming)

namespace estoc::sim::detail {
namespace {

struct Capture {
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  CUgraph_st graph;
  bool spoilt = false;
};

std::mutex streams_mutex;
std::map<cudaStream_t, std::unique_ptr<CUstream_st>> streams;
std::map<cudaStream_t, Capture> captures;
thread_local cudaStreamCaptureMode mode_of_thread = cudaStreamCaptureModeGlobal;

bool is_default(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

/// Needs the lock.
Capture* capture_of(cudaStream_t stream) {
  if (!is_default(stream) && !streams.contains(stream)) {
    refuse(cudaErrorInvalidResourceHandle, "stream ", stream, " was never created, or has been destroyed");
  }
  const auto found = captures.find(stream);
  return found == captures.end() ? nullptr : &found->second;
}

[[noreturn]] void spoil(Capture& capture, const char* call) {
  capture.spoilt = true;
  refuse(cudaErrorStreamCaptureUnsupported, call, " is not permitted while a stream is capturing");
}

[[noreturn]] void refuse_spoilt_capture() {
  refuse(cudaErrorStreamCaptureInvalidated, "the capture was spoilt by an earlier call that no graph can hold");
}

}  // namespace

void enqueue(cudaStream_t stream, std::function<void()> work) {
  enqueue_kernel(stream, [work = std::move(work)] {
    previous_footprint() = {};
    work();
  });
}

void enqueue_kernel(cudaStream_t stream, std::function<void()> work) {
  {
    const std::scoped_lock lock(streams_mutex);
    if (Capture* capture = capture_of(stream)) {
      if (capture->spoilt) refuse_spoilt_capture();
      capture->graph.work.push_back(std::move(work));
      return;
    }
  }
  work();
}

void forbid_during_capture(const char* call) {
  if (mode_of_thread == cudaStreamCaptureModeRelaxed) return;
  const std::scoped_lock lock(streams_mutex);
  for (auto& [stream, capture] : captures) {
    const bool own = capture.thread == std::this_thread::get_id() && capture.mode != cudaStreamCaptureModeRelaxed;
    const bool global = capture.mode == cudaStreamCaptureModeGlobal && mode_of_thread == cudaStreamCaptureModeGlobal;
    if (own || global) spoil(capture, call);
  }
}

void forbid_beside_capture(const char* call, cudaStream_t stream) {
  std::unique_lock lock(streams_mutex);
  if (capture_of(stream) != nullptr) return;
  lock.unlock();
  forbid_during_capture(call);
}

}  // namespace estoc::sim::detail

inline namespace estoc_simulated_cuda {

using namespace estoc::sim::detail;

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return runtime_call([&] {
    auto created = std::make_unique<CUstream_st>();
    required(stream, "stream") = created.get();
    const std::scoped_lock lock(streams_mutex);
    streams[*stream] = std::move(created);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) { return cudaStreamCreate(stream); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call([&] {
    const std::scoped_lock lock(streams_mutex);
    if (streams.erase(stream) == 0)
      refuse(cudaErrorInvalidResourceHandle, "there is no stream ", stream, " to destroy");
    captures.erase(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call([&] {
    const std::scoped_lock lock(streams_mutex);
    if (Capture* capture = capture_of(stream)) spoil(*capture, "cudaStreamSynchronize");
    previous_footprint() = {};
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaDeviceSynchronize() {
  return runtime_call([] {
    forbid_during_capture("cudaDeviceSynchronize");
    previous_footprint() = {};
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return runtime_call([&] {
    if (is_default(stream)) refuse(cudaErrorStreamCaptureUnsupported, "a default stream cannot be captured");
    const std::scoped_lock lock(streams_mutex);
    if (capture_of(stream) != nullptr) refuse(cudaErrorIllegalState, "the stream is capturing already");
    captures[stream] = {mode, std::this_thread::get_id()};
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return runtime_call([&] {
    required(graph, "graph") = nullptr;
    const std::scoped_lock lock(streams_mutex);
    if (capture_of(stream) == nullptr) refuse(cudaErrorIllegalState, "the stream is not capturing");
    Capture capture = std::move(captures.extract(stream).mapped());
    if (capture.spoilt) refuse_spoilt_capture();
    *graph = new CUgraph_st(std::move(capture.graph));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return runtime_call([&] {
    const std::scoped_lock lock(streams_mutex);
    required(status, "status") = cudaStreamCaptureStatusNone;
    if (const Capture* capture = capture_of(stream)) {
      *status = capture->spoilt ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
    }
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return runtime_call([&] { std::swap(required(mode, "mode"), mode_of_thread); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long /*flags*/) {
  return runtime_call([&] {
    cudaGraphExec_t& result = required(executable, "executable");
    result = new CUgraphExec_st{required(graph, "graph")};
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtime_call([&] {
    for (const auto& work : required(executable, "executable").work) enqueue(stream, work);
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtime_call([&] { delete &required(executable, "executable"); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call([&] { delete &required(graph, "graph"); });
}

}  // namespace estoc_simulated_cuda

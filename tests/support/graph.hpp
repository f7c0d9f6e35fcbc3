// Streams and graphs, for tests that link a CUDA runtime: the real one or the simulator's.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <type_traits>

#include <estoc/tile/cuda_check.hpp>

namespace estoc::test {

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

inline Owned<cudaStream_t> make_stream() {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return {stream, cudaStreamDestroy};
}

template <class Calls>
Owned<cudaGraphExec_t> capture(cudaStream_t stream, Calls calls) {
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "starting a capture");
  calls();
  cudaGraph_t graph = nullptr;
  check_cuda(cudaStreamEndCapture(stream, &graph), "ending a capture");
  const Owned<cudaGraph_t> captured(graph, cudaGraphDestroy);
  cudaGraphExec_t executable = nullptr;
  check_cuda(cudaGraphInstantiate(&executable, graph, 0), "instantiating a graph");
  return {executable, cudaGraphExecDestroy};
}

/// Returns when the graph has finished.
inline void replay(const Owned<cudaGraphExec_t>& graph, const Owned<cudaStream_t>& stream) {
  check_cuda(cudaGraphLaunch(graph.get(), stream.get()), "replaying");
  check_cuda(cudaStreamSynchronize(stream.get()), "replaying");
}

}  // namespace estoc::test

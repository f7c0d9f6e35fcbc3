#include "guest/contexts.hpp"
#include "support/graph.hpp"

namespace estoc::test {
namespace {

using Captures = DeviceTest;

TEST_F(Captures, AnotherThreadsCallsLeaveOneWhole) {
  on_a_new_thread([] {
    const OwnContext own;  // So that the other thread's kernels are in their first use.
    GemmCase captured({8, 32, 64, blockwise_factors()});
    GemmCase beside(needing_a_copy());
    const Owned<cudaStream_t> capturing = make_stream();
    const Owned<cudaStream_t> running = make_stream();
    captured.reset_output();
    beside.reset_output();
    const auto graph = capture(capturing.get(), [&] {
      captured.call({.stream = capturing.get()});
      on_a_new_thread([&] {
        make_current(own.handle);
        beside.call({.stream = running.get()});
        synchronize(device(), running.get());
        const Buffer allocated(device(), 1024);
        load_kernels(device());

        cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
        check_cuda(cudaThreadExchangeStreamCaptureMode(&mode), "reading the capture mode");
        EXPECT_EQ(mode, cudaStreamCaptureModeGlobal);
      });
    });
    EXPECT_TRUE(beside.check());
    replay(graph, capturing);
    EXPECT_TRUE(captured.check());
  });
}

}  // namespace
}  // namespace estoc::test

// Reductions on streams and in graphs.
#include "support/graph.hpp"

#include "reduce/reduce_case.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using ReduceInAGraph = DeviceTest;

TEST_F(ReduceInAGraph, GivesTheBitsOfAnEagerCallWithAnyWorkspace) {
  const std::int64_t length = simulated() ? 40'001 : 1'000'001;
  const Owned<cudaStream_t> stream = make_stream();
  const Buffer workspace(device(), 8 << 20);
  const std::vector<std::byte> rubbish(workspace.size(), std::byte{0x5a});
  for (const auto& [shape, axis] :
       {std::pair{Dims{3, length}, 1}, {Dims{length / 10, 40}, 0}, {Dims{length / 10, 16}, 1}}) {
    Random random(3);
    ReduceCase problem({DType::f32, shape, Dims{axis}}, [&](std::size_t) { return random.uniform(0, 1); });
    ASSERT_TRUE(problem.run());
    const std::vector<std::byte> eager = problem.out.bytes();
    for (const bool lends : {false, true}) {
      ReduceOptions options{.stream = stream.get()};
      if (lends) options.workspace = std::span(static_cast<std::byte*>(workspace.data()), workspace.size());
      const auto graph = capture(stream.get(), [&] { problem.call(options); });
      for (int replay = 0; replay < (simulated() ? 2 : 20); ++replay) {
        problem.reset();
        check_cuda(cudaMemcpy(workspace.data(), rubbish.data(), rubbish.size(), cudaMemcpyHostToDevice), "filling");
        check_cuda(cudaDeviceSynchronize(), "filling");
        check_cuda(cudaGraphLaunch(graph.get(), stream.get()), "replaying");
        check_cuda(cudaStreamSynchronize(stream.get()), "replaying");
        problem.out.download();
        ASSERT_TRUE(problem.out.bytes() == eager) << to_string(shape) << ", replay " << replay;
      }
    }
  }
}

}  // namespace
}  // namespace estoc::test

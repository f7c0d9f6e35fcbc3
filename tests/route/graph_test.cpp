// Routers in a graph, where each may start before the one before it has ended.
#include "support/graph.hpp"

#include "support/array.hpp"

namespace estoc::test {
namespace {

using RouteInAGraph = DeviceTest;

TEST_F(RouteInAGraph, FollowsTheLogitsAndWaitsForTheKernelBefore) {
  const std::int64_t tokens = simulated() ? 9 : 5000;
  constexpr std::int64_t experts = 64;
  Array logits(DType::bf16, {tokens, experts});
  Array ids(DType::s32, {tokens, 4});
  Array weights(DType::f32, {tokens, 4});
  Array last_ids(DType::s32, {tokens, 1});
  const Array last_weights(DType::f32, {tokens, 1});
  const Owned<cudaStream_t> stream = make_stream();
  // The first's weights are negative, so the second chooses their last slot. From poison, it would choose the first.
  const auto graph = capture(stream.get(), [&] {
    route(logits.view(), ids.view(), weights.view(), {.scale = -1, .stream = stream.get()});
    route(weights.view(), last_ids.view(), last_weights.view(), {.stream = stream.get()});
  });
  for (const std::int64_t shift : {0, 17, 62}) {
    logits.fill(
        [&](Index at) { return -static_cast<double>((at.column + experts - (at.row + shift) % experts) % experts); });
    weights.poison();
    check_cuda(cudaDeviceSynchronize(), "filling");
    replay(graph, stream);
    EXPECT_TRUE(holds(ids, [&](Index at) { return static_cast<double>((at.row + shift + at.column) % experts); }));
    EXPECT_TRUE(holds(last_ids, 3));
  }
}

}  // namespace
}  // namespace estoc::test

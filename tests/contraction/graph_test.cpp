// Contractions on streams and in graphs.
#include "support/graph.hpp"

#include "contraction/labelled.hpp"

namespace estoc::test {
namespace {

using ContractionInAGraph = DeviceTest;

TEST_F(ContractionInAGraph, CopiesItsOperandsOnEveryReplay) {
  const Owned<cudaStream_t> stream = make_stream();
  Random random(4);
  for (const DType type : {DType::bf16, DType::c64}) {
    Labelled a("mipj", type, {20, 4, 3, 8});
    Labelled b("jni", type, {8, 10, 4});
    Labelled out("mnp", type, {20, 10, 3});
    const auto graph = capture(
        stream.get(), [&] { einsum("mipj,jni->mnp", a.view(), b.view(), out.view(), {.stream = stream.get()}); });
    for (int turn = 0; turn < 2; ++turn) {
      a.fill(random);
      b.fill(random);
      check_cuda(cudaDeviceSynchronize(), "filling");
      replay(graph, stream);
      EXPECT_TRUE(out.holds(contracted(a, b, out)));
    }
  }
}

}  // namespace
}  // namespace estoc::test

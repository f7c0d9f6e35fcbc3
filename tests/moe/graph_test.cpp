// An expert layer in a CUDA graph. A call that read its ids on the host would replay the old ones.
#include "support/graph.hpp"

#include "moe/layer_case.hpp"
#include "support/workspace.hpp"

namespace estoc::test {
namespace {

using enum DType;
using MoeGraph = DeviceTest;

TEST_F(MoeGraph, IdsMayChangeBetweenReplays) {
  const Owned<cudaStream_t> stream = make_stream();
  for (const Factors& factors :
       {plain_factors(bf16, bf16), blockwise_factors(), prepacked(narrow_factors(bf16, e2m1, 32, e8m0))}) {
    for (const bool has_workspace : {false, true}) {
      LayerCase layer(
          {.tokens = has_workspace ? 1 : 12, .experts = 6, .k = 3, .gate_up = factors.b, .ids = Ids::any_value});
      Workspace workspace(layer.candidates().at(0).workspace_bytes);
      MoeOptions options = layer.options();
      options.stream = stream.get();
      if (has_workspace) options.workspace = workspace.span();
      const auto graph = capture(stream.get(), [&] { layer.call(options); });
      for (int turn = 0; turn < 4; ++turn) {
        layer.reroute();
        if (turn == 2) layer.ids.fill(-1);
        layer.y.poison();
        replay(graph, stream);
        EXPECT_TRUE(layer.check());
      }
      EXPECT_TRUE(workspace.guards_intact());
    }
  }
}

/// The second layer's first kernels may start while the first one's last still reads the workspace.
TEST_F(MoeGraph, LayersInARowMayShareAWorkspace) {
  const Owned<cudaStream_t> stream = make_stream();
  LayerCase first({.tokens = 40, .seed = 1});
  LayerCase second({.tokens = 40, .seed = 2});
  const Workspace workspace(first.candidates().at(0).workspace_bytes);
  const MoeOptions options{.stream = stream.get(), .workspace = workspace.span()};
  replay(capture(stream.get(),
                 [&] {
                   first.call(options);
                   second.call(options);
                 }),
         stream);
  EXPECT_TRUE(first.check());
  EXPECT_TRUE(second.check());
}

TEST_F(MoeGraph, NoTokensNeedNoAddresses) {
  const Owned<cudaStream_t> stream = make_stream();
  LayerCase layer({.width = 256});
  const auto empty = [](DType type, std::int64_t columns) {
    return View(static_cast<void*>(nullptr), type, {0, columns}, device());
  };
  const MoeOptions options{.stream = stream.get()};
  replay(capture(stream.get(),
                 [&] {
                   moe(empty(bf16, 256), layer.gate_up.operand(), layer.down.operand(), empty(s32, 2), empty(f32, 2),
                       empty(bf16, 256), options);
                   layer.call(options);
                 }),
         stream);
  EXPECT_TRUE(layer.check());
}

}  // namespace
}  // namespace estoc::test

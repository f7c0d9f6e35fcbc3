// The three passes of convolutions from well-known kinds of model.
#include <array>

#include "bench/named_conv.hpp"
#include "bench/suites.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

// clang-format off
constexpr auto conv_layers = std::to_array<std::string_view>({
    // ResNet-50, from its stem on, and one of its layers on a single image.
    "128x224x224x3:64:r7s2", "128x56x56x64:64:r3s1", "128x56x56x64:256:r1s1", "128x56x56x128:128:r3s2",
    "128x28x28x128:128:r3s1", "128x28x28x512:1024:r1s2", "128x14x14x256:256:r3s1", "128x7x7x512:512:r3s1",
    "1x14x14x256:256:r3s1",
    // A diffusion model's U-Net, and its decoder.
    "2x128x128x320:320:r3s1", "2x32x32x1280:1280:r3s1", "1x512x512x256:256:r3s1",
    // ResNeXt's groups, ConvNeXt's depthwise filters, and video.
    "128x28x28x256:256:r3s1g32", "128x28x28x192:192:r7s1g192", "1x16x64x64x192:192:r3s1",
});
// clang-format on

}  // namespace

std::vector<Case> conv_cases() {
  std::vector<Case> cases;
  for (const std::string_view layer : conv_layers) {
    for (const std::string_view pass : conv_pass_names)
      cases.push_back(named_conv(text("{}:{}", layer, pass), {DType::bf16}));
  }
  return cases;
}

}  // namespace estoc::cli

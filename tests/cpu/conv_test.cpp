// Convolutions that are large enough for several tasks, slabs and slices, which random cases seldom are.
#include <algorithm>
#include <cmath>

#include <estoc/conv.hpp>

#include "cpu/fixture.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

struct Image {
  Dims shape;
  Dims strides;
  std::vector<float> values;

  Image(std::int64_t count, std::int64_t side, std::int64_t channels, bool channels_first)
      : shape{count, side, side, channels},
        strides(channels_first ? Dims{side * side * channels, side, 1, side * side}
                               : Dims{side * side * channels, side * channels, channels, 1}),
        values(count * side * side * channels) {
    Random random(values.size());
    for (float& value : values) value = static_cast<float>(random.uniform(-1, 1));
  }

  [[nodiscard]] View view() { return {values.data(), DType::f32, shape, strides, Device::cpu()}; }
};

struct Layer {
  std::int64_t images, side, channels, filters, filter, stride, groups;
};

TEST_F(Cpu, AConvolutionHasTheSameBitsOnAnyThreads) {
  for (const Layer& layer : {Layer{2, 96, 3, 5, 5, 2, 1}, {1, 6, 70, 40, 3, 1, 1}, {2, 40, 72, 72, 3, 1, 72}}) {
    for (const bool channels_first : {false, true}) {
      Image x(layer.images, layer.side, layer.channels, channels_first);
      Image w(layer.filters, layer.filter, layer.channels / layer.groups, channels_first);
      Image y(layer.images, layer.side / layer.stride, layer.filters, channels_first);
      const auto check = [&](auto pass, auto candidates, Image& first, Image& second, Image output) {
        ConvOptions options{.stride = {layer.stride}, .padding = {layer.filter / 2}, .groups = layer.groups};
        const auto result = [&](const std::string& kernel, int threads) {
          options.kernel = kernel;
          options.max_threads = threads;
          std::ranges::fill(output.values, NAN);
          pass(first.view(), second.view(), output.view(), options);
          return output.values;
        };
        const auto names = tuned_names(candidates(first.view(), second.view(), output.view(), options));
        const std::vector<float> expected = result("reference_conv_cpu", 2);
        for (const std::string& name : names) {
          const std::vector<float> alone = result(name, 1);
          const auto near = [](float a, float b) { return std::fabs(a - b) < 2e-3; };
          EXPECT_TRUE(std::ranges::equal(alone, expected, near)) << name << ", " << to_string(output.shape);
          for (const int threads : {3, 7}) EXPECT_TRUE(result(name, threads) == alone) << name << " on " << threads;
        }
      };
      check(conv, conv_candidates, x, w, y);
      check(conv_input_gradient, conv_input_gradient_candidates, y, w, x);
      check(conv_weight_gradient, conv_weight_gradient_candidates, y, x, w);
    }
  }
}

TEST_F(Cpu, OnlyNarrowGroupsTakeTheDirectConvolution) {
  Image x(1, 14, 64, false), y(1, 14, 64, false);
  for (const std::int64_t groups : {1, 16, 64}) {
    Image w(64, 3, 64 / groups, false);
    EXPECT_EQ(conv_candidates(x.view(), w.view(), y.view(), {.padding = {1}, .groups = groups}).at(0).name,
              (groups == 1 ? "cpu_conv_" : "cpu_conv_direct_") + cpu_info().vector_unit);
  }
}

}  // namespace
}  // namespace estoc::test

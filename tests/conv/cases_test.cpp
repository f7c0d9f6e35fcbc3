// Calls on which other libraries have gone wrong.
#include "fixture.hpp"

namespace estoc::test {
namespace {

using ConvCases = ConvTest;
using enum DType;

TEST_F(ConvCases, ALargeFilterOnThreeChannels) {
  const std::int64_t outputs = simulated() ? 5 : 55;
  const std::int64_t inputs = 4 * outputs + 7;
  StridedArray y(f16, {1, outputs, outputs, 96});
  expect_everywhere(forward_pass, filled(f16, {1, inputs, inputs, 3}), filled(f16, {96, 11, 11, 3}), y, {.stride = {4}},
                    [](std::int64_t) { return 363; });
}

TEST_F(ConvCases, AStridedInputGradientZeroesThePixelsThatNoTapReaches) {
  StridedArray dx(bf16, {1, 2, 2, 128});
  expect_everywhere(input_pass, filled(bf16, {1, 1, 1, 64}), filled(bf16, {64, 1, 1, 128}), dx, {.stride = {2}},
                    [](std::int64_t element) { return element < 128 ? 64 : 0; });
}

TEST_F(ConvCases, UnequalPaddingGoesOnItsOwnSide) {
  for (const DType type : {f32, f16}) {
    for (const int low : {0, 1}) {
      StridedArray y(type, {1, 4, 1});
      const std::array<double, 5> all{10, 21, 32, 43, 4};
      expect_everywhere(forward_pass, filled(type, {1, 4, 1}, {1, 2, 3, 4}), filled(type, {1, 2, 1}, {1, 10}), y,
                        {.padding = {low}, .padding_high = {1 - low}},
                        [&](std::int64_t element) { return all.at(element + 1 - low); });
    }
  }
}

TEST_F(ConvCases, TheGapsBetweenAnOutputsRowsAreKept) {
  StridedArray y(f16, {1, 3, 4, 1}, {.row_padding = 124});
  expect_everywhere(forward_pass, filled(f16, {1, 3, 4, 1}), filled(f16, {1, 1, 3, 1}), y, {.padding = {0, 1}},
                    [](std::int64_t element) { return element % 4 % 3 == 0 ? 2 : 3; });
}

TEST_F(ConvCases, EachChannelOfADepthwiseFilterKeepsToItself) {
  const std::int64_t side = simulated() ? 4 : 12, channels = simulated() ? 24 : 256;
  StridedArray w(f16, {channels, 3, 3, 1});
  w.fill([](std::int64_t element) { return element / 9 % 8; });
  StridedArray y(f16, {1, side, side, channels});
  const auto taps = [&](std::int64_t at) { return at == 0 || at == side - 1 ? 2 : 3; };
  expect_everywhere(forward_pass, filled(f16, {1, side, side, channels}), w, y, {.padding = {1}, .groups = channels},
                    [&](std::int64_t at) { return at % 8 * taps(at / channels % side) * taps(at / channels / side); });
}

TEST_F(ConvCases, AnEmptyBatchWritesNothingButAWeightGradientOfZeros) {
  const StridedArray x(bf16, {0, 5, 8});
  const StridedArray y(bf16, {0, 3, 16});
  StridedArray w(bf16, {16, 3, 8});
  conv(x, w, y);
  conv_input_gradient(y, w, x);
  expect_everywhere(weight_pass, y, x, w, {}, [](std::int64_t) { return 0; });
}

TEST_F(ConvCases, NoChannelsLeaveTheBias) {
  const StridedArray bias = filled(f32, {2}, {5, 6});
  StridedArray y(f32, {1, 3, 2});
  expect_everywhere(forward_pass, StridedArray(f32, {1, 5, 0}), StridedArray(f32, {2, 3, 0}), y, {.bias = bias},
                    [](std::int64_t element) { return 5 + element % 2; });
}

TEST_F(ConvCases, APaddingFarWiderThanTheImageIsZeros) {
  constexpr std::int64_t far = 1'000'000'000;
  StridedArray y(bf16, {1, 3, 3, 8});
  expect_everywhere(forward_pass, filled(bf16, {1, 2, 2, 8}), filled(bf16, {8, 1, 1, 8}), y,
                    {.stride = {far}, .padding = {far}}, [](std::int64_t element) { return element / 8 == 4 ? 8 : 0; });
}

}  // namespace
}  // namespace estoc::test

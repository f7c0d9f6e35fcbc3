// Each refusal names the argument, its value and the rule, and writes nothing.
#include "fixture.hpp"
#include "support/errors.hpp"

namespace estoc::test {
namespace {

class ConvChecks : public ConvTest {
 protected:
  static testing::AssertionResult refuses_shapes(const Dims& x, const Dims& w, const ConvOptions& options,
                                                 std::initializer_list<std::string_view> parts) {
    return throws(Error::Kind::value, parts, [&] { conv_output_shape(x, w, options); });
  }

  /// Of a call on 1x4x2 by 2x1x2.
  static testing::AssertionResult refuses(const Pass& pass, std::array<DType, 3> types, const ConvOptions& options,
                                          Error::Kind kind, std::initializer_list<std::string_view> parts) {
    const Dims pixels{1, 4, 2}, weights{2, 1, 2};
    const bool of_weights = &pass == &weight_pass;
    const StridedArray first(types[0], pixels), second(types[1], of_weights ? pixels : weights);
    StridedArray output(types[2], of_weights ? weights : pixels);
    const testing::AssertionResult thrown = throws(kind, parts, [&] { pass.run(first, second, output, options); });
    return thrown ? output.holds_within([](std::int64_t) { return unwritten; }) : thrown;
  }
};

TEST_F(ConvChecks, TheOutputsShape) {
  EXPECT_EQ(conv_output_shape({8, 224, 224, 3}, {64, 7, 7, 3}, {.stride = {2}, .padding = {3}}),
            Dims({8, 112, 112, 64}));
  EXPECT_EQ(
      conv_output_shape({1, 10, 4}, {6, 3, 2}, {.padding = {-1}, .padding_high = {2}, .dilation = {4}, .groups = 2}),
      Dims({1, 3, 6}));
}

TEST_F(ConvChecks, Geometry) {
  const Dims x{1, 5, 5, 6}, w{4, 3, 3, 6};
  EXPECT_TRUE(refuses_shapes({5, 6}, w, {}, {"x is 5x6", "1 to 3 spatial axes"}));
  EXPECT_TRUE(refuses_shapes(x, {4, 3, 6}, {}, {"w is 4x3x6", "4 axes"}));
  EXPECT_TRUE(refuses_shapes(x, {4, 6, 3, 3}, {}, {"w is 4x6x3x3", "last axis must be 6", "channels last"}));
  EXPECT_TRUE(refuses_shapes(x, {4, 0, 3, 6}, {}, {"w is 4x0x3x6", "from 1"}));
  EXPECT_TRUE(refuses_shapes(x, w, {.groups = 0}, {"groups is 0", "at least 1"}));
  EXPECT_TRUE(refuses_shapes(x, w, {.groups = 4}, {"groups is 4", "divide the 6 channels of x"}));
  EXPECT_TRUE(refuses_shapes(x, w, {.groups = 3}, {"groups is 3", "divide the 4 filters of w"}));
  EXPECT_TRUE(refuses_shapes(x, w, {.stride = {1, 0}}, {"stride is 0", "from 1"}));
  EXPECT_TRUE(refuses_shapes(x, w, {.dilation = {-1}}, {"dilation is -1", "from 1"}));
  EXPECT_TRUE(refuses_shapes(x, w, {.padding = {1, 1, 1}}, {"padding has 3 values", "2 spatial axes"}));
  EXPECT_TRUE(refuses_shapes(x, w, {.dilation = {1, 3}}, {"dilation 3", "spans 7", "axis 1", "only 5"}));
}

TEST_F(ConvChecks, TypesAndEpilogue) {
  using enum DType;
  using enum Error::Kind;
  const StridedArray three(f32, {3}), two(f32, {2}), halves(f16, {2});
  EXPECT_TRUE(refuses(forward_pass, {f16, bf16, f16}, {}, type, {"conv: w is bf16", "x's type, f16"}));
  EXPECT_TRUE(refuses(forward_pass, {s8, s8, f32}, {}, type, {"y is f32", "s32"}));
  EXPECT_TRUE(refuses(forward_pass, {s8, s8, s32}, {.alpha = 0.5}, value, {"alpha is 0.5", "whole"}));
  EXPECT_TRUE(refuses(input_pass, {e4m3, e4m3, f32}, {}, type, {"conv_input_gradient: dy is e4m3"}));
  EXPECT_TRUE(refuses(forward_pass, {f32, f32, f32}, {.stride = {2}}, value, {"y is 1x4x2", "1x2x2"}));
  EXPECT_TRUE(refuses(forward_pass, {f32, f32, f32}, {.beta = 1}, value, {"beta is 1", "no c"}));
  EXPECT_TRUE(refuses(forward_pass, {f32, f32, f32}, {.c = three}, value, {"c is 3", "broadcast"}));
  EXPECT_TRUE(refuses(forward_pass, {f32, f32, f32}, {.c = halves}, type, {"c is f16", "f32"}));
  EXPECT_TRUE(refuses(input_pass, {f32, f32, f32}, {.bias = three}, value, {"bias is a vector of 3", "[C]"}));
  EXPECT_TRUE(refuses(weight_pass, {f32, f32, f32}, {.bias = two}, unsupported, {"bias is given"}));
  EXPECT_TRUE(refuses(weight_pass, {f32, f32, f32}, {.activation = Activation::relu}, unsupported, {"relu", "none"}));
  EXPECT_TRUE(refuses(forward_pass, {f32, f32, f32}, {.activation = Activation::swiglu}, unsupported, {"gated"}));
}

TEST_F(ConvChecks, TheOutputMustNotOverlapAnInput) {
  const StridedArray x(DType::f32, {1, 4, 2}), w(DType::f32, {2, 1, 2});
  EXPECT_TRUE(throws(Error::Kind::value, {"y", "overlap", "x"}, [&] { conv(x, w, x); }));
}

TEST_F(ConvChecks, ATuningTableChoosesForOnePassAndGeometry) {
  const StridedArray x(DType::f32, {2, 9, 9, 8}), w(DType::f32, {6, 3, 3, 4}), y(DType::f32, {2, 4, 4, 6});
  const std::string reference = on_gpu() ? "reference_conv_cuda" : "reference_conv_cpu";
  TuningTable recorded;
  recorded.record_conv_input_gradient(y, w, x, {.stride = {2}, .groups = 2, .kernel = reference}, 1.5);
  const std::string line =
      "conv 2x1x9x9x8x6 pass=dgrad filter=1x3x3 output=1x4x4 stride=1x2x2 groups=2 x=f32:rows y=f32:rows kernel=";
  EXPECT_TRUE(recorded.text().ends_with(line + reference + " us=1.5\n")) << recorded.text();

  const TuningTable table = TuningTable::parse(recorded.text());
  const ConvOptions tuned{.stride = {2}, .groups = 2, .tuning = &table};
  EXPECT_EQ(conv_input_gradient_candidates(y, w, x, tuned).front().name, reference);
  EXPECT_NE(conv_candidates(x, w, y, tuned).front().name, reference);
  std::string wrong = recorded.text();
  wrong.replace(wrong.find("1x3x3"), 2, "");
  EXPECT_TRUE(
      throws(Error::Kind::value, {"filter is \"3x3\"", "three whole numbers"}, [&] { TuningTable::parse(wrong); }));
}

}  // namespace
}  // namespace estoc::test

// The benchmark's check of a convolution, given calls that go wrong on purpose.
#include <gmock/gmock.h>

#include "bench/conv_operands.hpp"
#include "bench/named_conv.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// Why the check fails after a call with this `alpha`, whose filter is moved by `shift` along every axis.
std::string conv_failure(const std::string& name, double alpha, std::int64_t shift) {
  const std::unique_ptr<BenchDevice> device = make_cpu_device();
  const ConvOperands operands(*device, named_conv_shape(name));
  Provider provider;
  operands.judge(provider);
  provider.poison();
  ConvArguments call = operands[0];
  call.options.alpha = alpha;
  call.options.padding_high = {call.options.padding[0] - shift};
  call.options.padding[0] += shift;
  call.run();
  return provider.check().failure;
}

TEST(ConvCheck, PassesRightResultsAndCatchesThoseALittleOff) {
  for (const std::string_view layer : {"2x13x11x6:4:r3s2g2", "f32:3x40x5:7:r4s1", "f16:1x4x5x6x3:3:r3s1g3"}) {
    for (const std::string_view pass : conv_pass_names) {
      const std::string name = text("{}:{}", layer, pass);
      EXPECT_EQ(conv_failure(name, 1, 0), "") << name;
      EXPECT_THAT(conv_failure(name, 1.02, 0), testing::HasSubstr("elements are wrong")) << name;
      EXPECT_THAT(conv_failure(name, 1, 1), testing::HasSubstr("elements are wrong")) << name;
    }
  }
}

TEST(ConvCheck, NamesTheFirstWrongRow) {
  EXPECT_THAT(conv_failure("2x5x5x3:4:r3s1:wgrad", 2, 0),
              testing::StartsWith("in dw[0,0,0], 3 of 3 elements are wrong"));
}

}  // namespace
}  // namespace estoc::cli

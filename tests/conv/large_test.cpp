// A channels-first input of 2^31 elements.
#include <gtest/gtest.h>

#include <estoc/estoc.hpp>
#include <estoc/numeric/floats.hpp>

#include "support/device.hpp"
#include "support/memory.hpp"

namespace estoc::test {
namespace {

using ConvLarge = DeviceTest;

TEST_F(ConvLarge, TheLastElementIsRead) {
  if (memory_bytes() < 12 * gigabyte) GTEST_SKIP() << "it needs 12 GB";
  constexpr std::int64_t channels = 32, row = 256, plane = 512 * row, pixels = 512 * plane;
  constexpr std::size_t channel_bytes = pixels * sizeof(f16);
  std::vector<f16> host(pixels, f16(1.0F));
  Buffer x(device(), channels * channel_bytes), w(device(), channels * sizeof(f16)), y(device(), channel_bytes);
  w.copy_from_host(host.data(), channels * sizeof(f16));
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    if (channel + 1 == channels) host.back() = f16(2.0F);
    x.copy_from_host(host.data(), channel_bytes, channel * channel_bytes);
  }
  conv({x.data(), DType::f16, {1, 512, 512, row, channels}, {0, plane, row, 1, pixels}, device()},
       {w.data(), DType::f16, {1, 1, 1, 1, channels}, device()},
       {y.data(), DType::f16, {1, 512, 512, row, 1}, device()});
  y.copy_to_host(host.data(), channel_bytes);
  EXPECT_EQ(static_cast<float>(host.back()), 33);
  EXPECT_EQ(std::ranges::count(host, f16(32.0F).bits, &f16::bits), pixels - 1);
}

}  // namespace
}  // namespace estoc::test

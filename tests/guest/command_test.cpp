#include <gtest/gtest.h>

#include "support/device.hpp"
#include "values.hpp"

namespace estoc::test {
namespace {

using Cards = DeviceTest;

TEST_F(Cards, TheCommandTakesTheCpuInPlaceOfOneBeforeSm80) {
  const bool supported = gpu_info().compute_capability >= 80;
  testing::internal::CaptureStderr();
  const Device chosen = cli::parse_device("");
  const std::string note = testing::internal::GetCapturedStderr();
  EXPECT_EQ(chosen, supported ? Device::cuda() : Device::cpu());
  EXPECT_EQ(note.find("need sm_80, so this runs on the CPU") == std::string::npos, supported) << note;
}

}  // namespace
}  // namespace estoc::test

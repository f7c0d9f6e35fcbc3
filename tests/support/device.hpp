// The device under test. One program runs these tests on the CPU, one on a GPU and one on the simulator.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>

#include <estoc/device.hpp>

namespace estoc::test {

/// Each program links one definition.
Device device();

inline bool on_gpu() { return device().kind == Device::Kind::cuda; }

/// The simulator is about a million times slower than a GPU, so tests shrink their work for it.
inline bool simulated() { return on_gpu() && gpu_info().name.find("simulated") != std::string::npos; }

class DeviceTest : public testing::Test {
 protected:
  void SetUp() override {
    if (on_gpu() && gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
  }
};

}  // namespace estoc::test

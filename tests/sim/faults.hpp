#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <initializer_list>
#include <string>

#include <estoc/sim/simulator.hpp>

#include "arch/harness.hpp"

namespace estoc::test {

inline constexpr std::uint64_t seeds = 20;

/// Under every seed, `launch` fails with an explanation that holds all these phrases.
template <class Launch>
void expect_fault(Launch launch, std::initializer_list<const char*> phrases) {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    sim::configure({.seed = seed});
    const cudaError_t error = launch();
    ASSERT_EQ(error, cudaErrorLaunchFailure) << "seed " << seed;
    EXPECT_EQ(cudaGetLastError(), error);
    const std::string explanation = cudaGetErrorString(error);
    EXPECT_EQ(explanation, sim::last_fault());
    for (const char* phrase : phrases) ASSERT_THAT(explanation, testing::HasSubstr(phrase)) << "seed " << seed;
  }
}

}  // namespace estoc::test

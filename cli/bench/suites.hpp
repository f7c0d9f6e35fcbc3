#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "bench/cases.hpp"

namespace estoc::cli {

struct Suite {
  std::string_view name;
  std::optional<Device::Kind> home;    // Where it runs unless told otherwise; absent for the best device present.
  std::vector<Case> (*cases)(Device);  // They are given their suite and device afterwards.
};

const std::vector<Suite>& suites();

Case gemm_case(const GemmShape& shape);

/// M is log-uniform from 1 to 8192, and N and K are a layer's in a well-known model. A seed gives the same everywhere.
std::vector<GemmShape> random_shapes(int count, std::uint64_t seed, DType type);

}  // namespace estoc::cli

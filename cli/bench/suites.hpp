#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "bench/cases.hpp"
#include "bench/gemm_shape.hpp"

namespace estoc::cli {

struct Suite {
  std::string_view name;
  std::optional<Device::Kind> home;    // Where it runs unless told otherwise; absent for the best device present.
  std::vector<Case> (*cases)(Device);  // They are given their suite and device afterwards.
};

const std::vector<Suite>& suites();

/// A linear layer's outputs and inputs.
struct Layer {
  std::int64_t n;
  std::int64_t k;
};

// The cases of the larger suites, at any size, so that tests can run them small.
std::vector<Case> coverage_cases(std::int64_t side);
std::vector<Case> contiguous_expert_cases(std::span<const Layer> layers);
std::vector<Case> masked_expert_cases(std::span<const Layer> layers);
std::vector<Case> skewed_expert_cases(Layer layer);
std::vector<Case> quantize_cases(std::int64_t rows, std::int64_t columns);
/// Each sums `side` to the fourth power values. `side` is even.
std::vector<Case> sum_cases(std::int64_t side);
std::vector<Case> other_reduction_cases(std::int64_t side);
std::vector<Case> cpu_sum_cases(std::int64_t side);

std::vector<Case> attention_forward_cases();
std::vector<Case> attention_decode_cases();
std::vector<Case> attention_backward_cases();
std::vector<Case> conv_cases();

/// M is log-uniform from 1 to 8192, and N and K are a layer's in a well-known model. A seed gives the same everywhere.
std::vector<GemmShape> random_shapes(int count, std::uint64_t seed, OperandType type);

}  // namespace estoc::cli

// Random products from the regimes beside a model's layers, each of which needs kernels of its own.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "bench/cases.hpp"

namespace estoc::cli {

/// `count` cases, shared evenly among the regimes that `names` lists, where "all" stands for every one. Each draws its
/// type from `types` or, if there are none, from the wide types. A case's suite is "random-" and its regime, and its
/// name is as `named_case` reads it. A larger count draws the same cases, and more.
std::vector<Case> regime_cases(std::span<const std::string> names, int count, std::uint64_t seed,
                               std::span<const OperandType> types);

}  // namespace estoc::cli

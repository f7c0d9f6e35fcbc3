#pragma once

#include <string>
#include <vector>

#include "bench/gemm_shape.hpp"
#include "values.hpp"

namespace estoc::cli {

/// The shapes in a CSV file with the columns M, N and K, or `shape`, and perhaps `dtype`. A row without a type is
/// taken once in each of `default_types`. A failure names the line and the cause.
std::vector<GemmShape> read_shapes(const std::string& path, const std::vector<OperandType>& default_types);

}  // namespace estoc::cli

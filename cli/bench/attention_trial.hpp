// Cases that run attention or its backward pass.
#pragma once

#include <string>

#include "bench/attention_shape.hpp"
#include "bench/cases.hpp"

namespace estoc::cli {

Case attention_case(const AttentionShape& shape, std::string name);

}  // namespace estoc::cli

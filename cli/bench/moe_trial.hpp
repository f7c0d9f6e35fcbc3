// Cases that run a whole expert layer.
#pragma once

#include <string_view>

#include "bench/cases.hpp"
#include "bench/moe_shape.hpp"

namespace estoc::cli {

/// Named "type:TxExkxHxI:U".
Case moe_case(const MoeShape& shape, std::string_view type);

}  // namespace estoc::cli

// A case as --shape and some suites spell it: a product, [TYPE:][Bx]MxNxK[:ORDER], or an expert layer,
// [TYPE:]TxExkxHxI:U.
#pragma once

#include <string_view>

#include "bench/cases.hpp"
#include "bench/gemm_shape.hpp"

namespace estoc::cli {

/// `type` serves if the name has none. The order has a letter for A and for B: `n` for a row-major [M, K] or [K, N],
/// and `t` for the transpose of a row-major matrix. It is `nt`, a linear layer, unless given. TYPE may instead
/// be a `Format`, which takes no order.
Case named_case(std::string_view name, OperandType type);

/// Named with its type and its order.
Case fully_named_case(const GemmShape& shape);

}  // namespace estoc::cli

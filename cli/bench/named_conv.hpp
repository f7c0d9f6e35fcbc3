// A convolution as --shape and its suite spell it: [TYPE:]Nx[[Dx]Hx]WxC:K:rRsS[gG]:PASS.
#pragma once

#include <string_view>

#include "bench/cases.hpp"
#include "bench/conv_shape.hpp"

namespace estoc::cli {

/// Whether a name is meant as a convolution's, even if it is misspelt.
bool names_conv(std::string_view name);

/// `type` serves if the name has none. It throws `UsageError` for a name that cannot be measured.
ConvShape named_conv_shape(std::string_view name, OperandType type = {DType::bf16});

/// Its name is the one given, in lower case.
Case named_conv(std::string_view name, OperandType type);

}  // namespace estoc::cli

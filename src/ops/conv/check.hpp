#pragma once

#include <estoc/conv.hpp>

#include "ops/conv/problem.hpp"

namespace estoc::detail {

/// "conv", "conv_input_gradient" or "conv_weight_gradient".
std::string_view name_of_call(ConvPass pass);

/// x, w and y are in the forward pass's roles, whichever of them are gradients.
ConvProblem checked_conv(ConvPass pass, const View& x, const View& w, const View& y, const ConvOptions& options);

}  // namespace estoc::detail

#pragma once

#include <estoc/quantize.hpp>

#include "ops/quantize/problem.hpp"

namespace estoc::detail {

/// They throw if any rule of their call is broken.
QuantizeProblem checked_quantize(const View& x, const Scaled& out, const QuantizeOptions& options);
QuantizeBothProblem checked_quantize_both(const View& x, const Scaled& first, const Scaled& second,
                                          const QuantizeOptions& options);
DequantizeProblem checked_dequantize(const Scaled& x, const View& out, const DequantizeOptions& options);

}  // namespace estoc::detail

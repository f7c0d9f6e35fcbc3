// From a `Scaled` to the `ScaledMatrix` that kernels take.
#pragma once

#include "core/arguments.hpp"

namespace estoc::detail {

/// Of a type that is quantised to, and that stands for real numbers once it has scales.
void require_codes(const Argument& data);

/// Checks every other part of an operand against `data`.
ScaledMatrix checked_scaled_matrix(const Argument& data, Operand operand);

/// Also that each part can be written, apart from the others.
ScaledMatrix checked_scaled_output(const Argument& data, const Scaled& scaled);

}  // namespace estoc::detail

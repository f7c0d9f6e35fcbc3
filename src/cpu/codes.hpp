// The steps in widening codes that gain little from a wide vector unit, and so are compiled only once.
#pragma once

#include <cstdint>

#include "cpu/region.hpp"

namespace estoc::detail::cpu {

/// Whether the vector units have no conversion from this type.
[[gnu::always_inline]] inline bool needs_stand_in(DType type) { return is_sub_byte(type) || type == DType::e8m0; }

/// Copies a line of such a type to `to`, in a type of one or two bytes that holds all its values, and returns that
/// type.
DType copy_to_stand_in(const Matrix& matrix, const Line& line, void* to);

/// What a line of any matrix stands for, one element at a time.
void widen_each(const ScaledMatrix& matrix, const Line& line, float* to);
void widen_each(const ScaledMatrix& matrix, const Line& line, double* to);

}  // namespace estoc::detail::cpu

#pragma once

#include <cstdint>

#include <estoc/config.hpp>

namespace estoc::detail {

/// One of the last two axes of an operand. Along `rows`, it is the row's index that changes.
enum class MatrixAxis : std::uint8_t { none, rows, columns };

ESTOC_HOST_DEVICE constexpr MatrixAxis swapped(MatrixAxis axis) {
  return axis == MatrixAxis::rows ? MatrixAxis::columns : axis == MatrixAxis::columns ? MatrixAxis::rows : axis;
}

}  // namespace estoc::detail

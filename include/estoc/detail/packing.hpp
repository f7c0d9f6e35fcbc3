#pragma once

#include <cstdint>

#include <estoc/config.hpp>

namespace estoc::detail {

/// One of the last two axes of an operand. Along `rows`, it is the row's index that changes.
enum class MatrixAxis : std::uint8_t { none, rows, columns };

ESTOC_HOST_DEVICE constexpr MatrixAxis swapped(MatrixAxis axis) {
  return axis == MatrixAxis::rows ? MatrixAxis::columns : axis == MatrixAxis::columns ? MatrixAxis::rows : axis;
}

/// How the parts of a `Prepacked` differ from those of a plain `Scaled`. Its codes are shuffled along `axis`. Or it is
/// 2:4-sparse along that: `data` then has the dense shape, with a stride of 0 there, and `scales` hold the metadata.
struct Packing {
  MatrixAxis axis = MatrixAxis::none;
  bool sparse = false;
  bool for_fp8 = false;  // These two are as in `ScaledMatrix`.
  bool sorted = false;

  [[nodiscard]] constexpr Packing transposed() const { return {swapped(axis), sparse, for_fp8, sorted}; }
};

}  // namespace estoc::detail

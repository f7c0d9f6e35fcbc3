// An operand from one of its elements on, for work that is done a piece at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include <estoc/detail/matrix.hpp>

namespace estoc::detail {

/// The strides stay as they are, and an absent matrix stays absent. It starts at the byte that holds the element.
inline Matrix moved_to(Matrix matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
  if (!matrix.present()) return matrix;
  const std::int64_t bit = matrix.offset(batch, row, column) * size_in_bits(matrix.type);
  matrix.data = static_cast<std::byte*>(matrix.data) + (bit >> 3);
  return matrix;
}

/// `move` is like `moved_to`, and is given each part with the indices of its own first element. Along a sparse axis,
/// the start must be that of a word of metadata.
template <class Move>
ScaledMatrix with_parts_moved(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column,
                              Move move) {
  // Scattered groups keep all their blocks, since any of them may be named.
  const std::int64_t block_row = matrix.scattered == MatrixAxis::rows ? 0 : matrix.rows.block_of(row);
  const std::int64_t block_column = matrix.scattered == MatrixAxis::columns ? 0 : matrix.columns.block_of(column);
  ScaledMatrix part = matrix;
  part.rows.origin = (matrix.rows.origin + row) % matrix.rows.block;
  part.columns.origin = (matrix.columns.origin + column) % matrix.columns.block;
  for (Matrix* each : {&part.values, &part.tensor_scale, &part.group_index}) *each = move(*each, batch, row, column);
  for (Matrix* each : {&part.scales, &part.zeros, &part.metadata}) *each = move(*each, batch, block_row, block_column);
  if (matrix.sparse != MatrixAxis::none) {
    // That axis has a stride of 0, and keeps half of its elements.
    const std::int64_t kept = (matrix.sparse == MatrixAxis::rows ? row : column) / 2;
    part.values.data = static_cast<std::byte*>(part.values.data) + kept * size_of(matrix.values.type);
  }
  return part;
}

}  // namespace estoc::detail

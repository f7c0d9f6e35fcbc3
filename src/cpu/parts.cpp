#include "cpu/parts.hpp"

#include <cstddef>

namespace estoc::detail::cpu {

std::vector<Part> parts_of(const Grouping& grouping, std::int64_t layers, std::int64_t rows) {
  std::vector<Part> parts;
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    for_each_part(grouping, layer, {0, rows}, [&](std::int64_t batch, Range range) {
      if (!parts.empty() && parts.back().batch == batch && parts.back().rows.end == range.begin) {
        parts.back().rows.end = range.end;
      } else {
        parts.push_back({batch, range});
      }
    });
  }
  return parts;
}

Matrix starting_at(const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
  if (!matrix.present()) return matrix;
  const std::int64_t bit = matrix.offset(batch, row, column) * size_in_bits(matrix.type);
  return {static_cast<std::byte*>(matrix.data) + (bit >> 3), matrix.type, bit % 8 == 0 ? 0 : 1, matrix.row_stride,
          matrix.column_stride};
}

ScaledMatrix starting_at(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
  // Scattered groups keep all their blocks, since any of them may be named.
  const std::int64_t block_row = matrix.scattered == MatrixAxis::rows ? 0 : matrix.rows.block_of(row);
  const std::int64_t block_column = matrix.scattered == MatrixAxis::columns ? 0 : matrix.columns.block_of(column);
  ScaledMatrix part = matrix;
  part.rows.origin = (matrix.rows.origin + row) % matrix.rows.block;
  part.columns.origin = (matrix.columns.origin + column) % matrix.columns.block;
  for (Matrix* each : {&part.values, &part.tensor_scale, &part.group_index})
    *each = starting_at(*each, batch, row, column);
  for (Matrix* each : {&part.scales, &part.zeros}) *each = starting_at(*each, batch, block_row, block_column);
  return part;
}

bool starts_inside_a_byte(const Matrix& matrix) { return matrix.batch_stride % 2 != 0 && is_sub_byte(matrix.type); }

}  // namespace estoc::detail::cpu

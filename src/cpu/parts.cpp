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
  return {static_cast<std::byte*>(matrix.data) + matrix.offset(batch, row, column) * size_of(matrix.type), matrix.type,
          0, matrix.row_stride, matrix.column_stride};
}

ScaledMatrix starting_at(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
  const auto from = [](const Blocking& axis, std::int64_t index) {
    return Blocking{axis.block, (axis.origin + index) % axis.block};
  };
  return {starting_at(matrix.values, batch, row, column),
          starting_at(matrix.scales, batch, matrix.rows.block_of(row), matrix.columns.block_of(column)),
          from(matrix.rows, row), from(matrix.columns, column)};
}

}  // namespace estoc::detail::cpu

#include "cpu/parts.hpp"

#include "core/submatrix.hpp"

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
  Matrix part = moved_to(matrix, batch, row, column);
  part.batch_stride = is_sub_byte(matrix.type) && matrix.offset(batch, row, column) % 2 != 0 ? 1 : 0;
  return part;
}

ScaledMatrix starting_at(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
  return with_parts_moved(matrix, batch, row, column,
                          [](const Matrix& part, auto... indices) { return starting_at(part, indices...); });
}

bool starts_inside_a_byte(const Matrix& matrix) { return matrix.batch_stride % 2 != 0 && is_sub_byte(matrix.type); }

}  // namespace estoc::detail::cpu

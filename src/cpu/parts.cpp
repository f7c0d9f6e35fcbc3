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

std::vector<GemmProblem> dense_problems(const GemmProblem& grouped) {
  const std::vector<Part> parts = parts_of(grouped.grouping, layers_of(grouped), grouped.m);
  std::vector<GemmProblem> problems;
  problems.reserve(parts.size());
  for (const auto& [group, rows] : parts) {
    const Grouping& ends = grouped.grouping;
    const Range depth = ends.along_k() ? Range{group == 0 ? 0 : ends[group - 1], ends[group]} : Range{0, grouped.k};
    // An empty sum reads nothing, and its start might lie past the end of A and B.
    const std::int64_t first_k = depth.size() == 0 ? 0 : depth.begin;
    GemmProblem& dense = problems.emplace_back(grouped);
    dense.grouping = {};
    dense.batches = 1;
    dense.m = rows.size();
    dense.k = depth.size();
    dense.a = starting_at(grouped.a, group, rows.begin, first_k);
    dense.b = starting_at(grouped.b, group, first_k, 0);
    for (Matrix* matrix : {&dense.c, &dense.bias, &dense.d}) *matrix = starting_at(*matrix, group, rows.begin, 0);
  }
  return problems;
}

}  // namespace estoc::detail::cpu

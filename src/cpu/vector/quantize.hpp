#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/lines.hpp"
#include "reference/definitions.hpp"

namespace estoc::detail::cpu {

/// It keeps a largest magnitude, and then a scale, for each column, so that blocks of any shape cost about the same.
/// The columns of a block wider than `most_line` share those places.
template <class Unit>
[[gnu::flatten]] void quantize_region(const QuantizeProblem& problem, const Region& region) {
  const std::int64_t width = min(region.columns, most_line);
  alignas(cache_line_bytes) std::array<float, most_line> values;
  const auto for_each_line = [&](auto visit) {
    for (std::int64_t row = 0; row < region.rows; ++row) {
      for (std::int64_t left = 0; left < region.columns; left += most_line) {
        const Line line{region.batch, region.top + row, region.left + left, min(most_line, region.columns - left)};
        widen_line<Unit>({.values = problem.x}, line, values.data());
        visit(line, line.columns);
      }
    }
  };

  // As integers, the bits of magnitudes keep their order, and NaN is the largest.
  alignas(cache_line_bytes) std::array<std::int32_t, most_line> largest;
  for (std::int64_t i = 0; i < width; ++i) largest[i] = 0;
  for_each_line([&](const Line& /*line*/, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
      largest[i] = max(largest[i], __builtin_bit_cast(std::int32_t, values[i]) & INT32_MAX);
    }
  });

  alignas(cache_line_bytes) std::array<float, most_line> operands;
  const ScaledMatrix& out = problem.out;
  const std::int64_t block_row = out.rows.block_of(region.top);
  std::int64_t block = out.columns.block_of(region.left);
  for (std::int64_t begin = 0; begin < width; ++block) {
    const std::int64_t end = min(width, (block + 1) * out.columns.block - out.columns.origin - region.left);
    std::int32_t bits = 0;
    for (std::int64_t i = begin; i < end; ++i) bits = max(bits, largest[i]);
    const auto amax = __builtin_bit_cast(float, bits);
    const float scale =
        out.values.type == DType::e4m3 ? scale_for<e4m3>(problem, amax) : scale_for<e5m2>(problem, amax);
    out.scales.at<float>(region.batch, block_row, block) = scale;
    const float operand = problem.reciprocal ? 1 / scale : scale;
    for (; begin < end; ++begin) operands[begin] = operand;
  }

  for_each_line([&](const Line& line, std::int64_t count) {
    if (problem.reciprocal) {
      for (std::int64_t i = 0; i < count; ++i) values[i] *= operands[i];
    } else {
      for (std::int64_t i = 0; i < count; ++i) values[i] /= operands[i];
    }
    narrow_line<Unit>(values.data(), out.values, line);
  });
}

}  // namespace estoc::detail::cpu

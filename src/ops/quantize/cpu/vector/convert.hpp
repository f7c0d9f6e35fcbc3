// Quantising, and the same without scales on the way out: dequantising, and SwiGLU into a wide type.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/coded_lines.hpp"
#include "cpu/vector/silu.hpp"
#include "ops/quantize/cpu/vector/line_writer.hpp"
#include "ops/quantize/reference/definition.hpp"

namespace estoc::detail::cpu {

template <class Unit>
[[gnu::noinline, gnu::flatten]] void read_line(const Conversion& conversion, const Line& line, float* values) {
  line_widener<Unit>(conversion.x)(conversion.x, line, values, Chunk<Unit>::size);
  if (!conversion.up.present()) return;
  alignas(cache_line_bytes) std::array<float, most_line> up;
  widen_line<Unit>({.values = conversion.up}, line, up.data());
  silu_line<Unit>(values, line.columns);
  for (std::int64_t i = 0; i < line.columns; ++i) values[i] *= up[i];
}

template <class Visit>
[[gnu::always_inline]] inline void for_each_line(const Region& region, Visit visit) {
  for (std::int64_t left = 0; left < region.columns; left += most_line) {
    for (std::int64_t row = 0; row < region.rows; ++row) {
      visit(Line{region.batch, region.top + row, region.left + left, min(most_line, region.columns - left)});
    }
  }
}

/// For a region one block high. It keeps a largest magnitude, and then a scale, for each column, so that blocks of any
/// shape cost about the same. The columns of a block wider than `most_line` share those places.
template <class Unit>
void quantize_blocks(const Conversion& conversion, const Region& region, LineWriter<Unit>& writer) {
  const QuantizeProblem& options = *conversion.options;
  const std::int64_t width = min(region.columns, most_line);
  alignas(cache_line_bytes) std::array<float, most_line> values;

  // As integers, the bits of magnitudes keep their order, and NaN is the largest.
  alignas(cache_line_bytes) std::array<std::int32_t, most_line> largest;
  for (std::int64_t i = 0; i < width; ++i) largest[i] = 0;
  for_each_line(region, [&](const Line& line) {
    read_line<Unit>(conversion, line, values.data());
    const std::int64_t count = line.columns;
    for (std::int64_t i = 0; i < count; ++i) {
      largest[i] = max(largest[i], __builtin_bit_cast(std::int32_t, values[i]) & INT32_MAX);
    }
  });

  alignas(cache_line_bytes) std::array<float, most_line> operands;
  const ScaledMatrix& out = conversion.out;
  const std::int64_t block_row = out.rows.block_of(region.top);
  std::int64_t block = out.columns.block_of(region.left);
  for (std::int64_t begin = 0; begin < width; ++block) {
    const std::int64_t end = min(width, (block + 1) * out.columns.block - out.columns.origin - region.left);
    std::int32_t bits = 0;
    for (std::int64_t i = begin; i < end; ++i) bits = max(bits, largest[i]);
    const auto amax = __builtin_bit_cast(float, bits);
    const float scale = scale_of(options, amax);
    store_scale(out.scales, region.batch, block_row, block, scale);
    const float operand = options.reciprocal ? 1 / scale : scale;
    for (; begin < end; ++begin) operands[begin] = operand;
  }

  const bool still_held = region.rows == 1 && region.columns <= most_line;
  for_each_line(region, [&](const Line& line) {
    if (!still_held) read_line<Unit>(conversion, line, values.data());
    const std::int64_t count = line.columns;
    if (options.reciprocal) {
      for (std::int64_t i = 0; i < count; ++i) values[i] *= operands[i];
    } else {
      for (std::int64_t i = 0; i < count; ++i) values[i] /= operands[i];
    }
    writer.write(values.data(), line);
  });
}

template <class Unit>
[[gnu::flatten]] void convert(const Conversion& conversion, const Region& region) {
  LineWriter<Unit> writer(conversion.out.values);
  if (conversion.out.scales.present()) {
    const Blocking& blocks = conversion.out.rows;
    for (std::int64_t top = region.top; top < region.top + region.rows;) {
      const std::int64_t end = BlockRange(blocks, blocks.block_of(top), conversion.rows).end;
      quantize_blocks<Unit>(conversion, {region.batch, top, region.left, end - top, region.columns}, writer);
      top = end;
    }
  } else {
    alignas(cache_line_bytes) std::array<float, most_line> values;
    for_each_line(region, [&](const Line& line) {
      read_line<Unit>(conversion, line, values.data());
      writer.write(values.data(), line);
    });
  }
  writer.flush();
}

}  // namespace estoc::detail::cpu

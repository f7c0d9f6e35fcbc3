// Widens the lines that `widen_line` cannot: those with 4-bit codes, zero points, a tensor scale or scattered groups.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include <estoc/detail/scaled_element.hpp>

#include "cpu/codes.hpp"
#include "cpu/vector/lines.hpp"

namespace estoc::detail::cpu {

/// The numbers that a line of at most `most_line` stores, whatever their type. It writes whole chunks.
template <class Unit>
[[gnu::noinline, gnu::flatten]] void widen_numbers(const Matrix& matrix, const Line& line, float* to) {
  using Floats = Chunk<Unit>;
  const std::int64_t count = line.columns;
  if (needs_stand_in(matrix.type)) {
    alignas(cache_line_bytes) std::array<std::uint16_t, most_line> copy;
    return widen_numbers<Unit>({copy.data(), copy_to_stand_in(matrix, line, copy.data()), 0, 0, 1}, {0, 0, 0, count},
                               to);
  }
  const std::int64_t stride = matrix.column_stride;
  const std::int64_t first = matrix.offset(line.batch, line.row, line.left);
  visit_operand_type<Unit>(matrix.type, [&]<class T>(T) {
    const T* const from = static_cast<const T*>(matrix.data) + first;
    for (std::int64_t i = 0; i < count; i += Floats::size) {
      const std::int64_t some = min(count - i, Floats::size);
      const bool whole = stride == 1 && some == Floats::size;
      const Floats values = whole ? Floats::widen(from + i) : Floats::gather(from + i * stride, stride, some);
      (values * Floats::all(widening_factor<Unit, T>)).store(to + i);
    }
  });
}

/// For at most `most_line` elements, and as many blocks. It may write a chunk more. It rounds as `value_of` does.
template <class Unit>
void decode_line(const ScaledMatrix& matrix, const Line& line, float* to) {
  using Floats = Chunk<Unit>;
  using Numbers = std::array<float, most_line + Floats::size>;
  const std::int64_t count = line.columns;
  const bool scattered = matrix.scattered == MatrixAxis::columns;
  const BlockIndex first = block_index(matrix, line.batch, line.row, line.left);
  const Blocking along{matrix.columns.block, (matrix.columns.origin + line.left) % matrix.columns.block};
  const Line blocks{line.batch, first.row, scattered ? 0 : first.column,
                    scattered ? matrix.scattered_blocks : along.count(count)};

  alignas(cache_line_bytes) Numbers codes;
  alignas(cache_line_bytes) Numbers scales;
  alignas(cache_line_bytes) Numbers zeros;
  widen_numbers<Unit>(matrix.values, line, codes.data());
  // A block's last chunk may reach into the next block, which overwrites that, or past the line.
  Floats::all(0).store(&codes[count]);
  widen_numbers<Unit>(matrix.scales, blocks, scales.data());
  const bool has_zeros = matrix.zeros.present();
  if (has_zeros) widen_numbers<Unit>(matrix.zeros, blocks, zeros.data());
  const auto decode = [&](std::int64_t i, const Floats& zero, const Floats& scale) {
    ((Floats::load(&codes[i]) - zero) * scale).store(to + i);
  };
  if (scattered) {
    // On the CPU, every number of a `group_index` has been checked.
    const Matrix index = matrix.group_index;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t block = load_index(index, line.batch, line.row, line.left + i);
      to[i] = (codes[i] - (has_zeros ? zeros[block] : 0)) * scales[block];
    }
  } else if (along.block == 1) {
    for (std::int64_t i = 0; i < count; i += Floats::size) {
      decode(i, has_zeros ? Floats::load(&zeros[i]) : Floats::all(0), Floats::load(&scales[i]));
    }
  } else {
    for (std::int64_t block = 0, begin = 0; begin < count; ++block) {
      const std::int64_t end = min((block + 1) * along.block - along.origin, count);
      const Floats zero = Floats::all(has_zeros ? zeros[block] : 0);
      const Floats scale = Floats::all(scales[block]);
      for (std::int64_t i = begin; i < end; i += Floats::size) decode(i, zero, scale);
      begin = end;
    }
  }

  if (!matrix.tensor_scale.present()) return;
  const bool varies = matrix.tensor_scale.column_stride != 0;
  if (varies) widen_numbers<Unit>(matrix.tensor_scale, line, scales.data());
  const Floats first_scale = Floats::all(matrix.tensor_scale.at<float>(line.batch, line.row, line.left));
  for (std::int64_t i = 0; i < count; i += Floats::size) {
    (Floats::load(to + i) * (varies ? Floats::load(&scales[i]) : first_scale)).store(to + i);
  }
}

/// As `widen_line`, for any matrix.
template <class Unit>
[[gnu::noinline, gnu::flatten]] void widen_coded_line(const ScaledMatrix& matrix, const Line& line, RealOf<Unit>* to,
                                                      std::int64_t chunk_pitch) {
  using Floats = Chunk<Unit>;
  alignas(cache_line_bytes) std::array<RealOf<Unit>, most_line + Floats::size> values;
  for (std::int64_t left = 0; left < line.columns; left += most_line) {
    const Line part{line.batch, line.row, line.left + left, min(most_line, line.columns - left)};
    if (in_f64<Unit> || matrix.scattered_blocks > most_line) {
      widen_each(matrix, part, values.data());
    } else if constexpr (!in_f64<Unit>) {
      decode_line<Unit>(matrix, part, values.data());
    }
    Floats::all(0).store(&values[part.columns]);
    for (std::int64_t i = 0; i < part.columns; i += Floats::size, to += chunk_pitch) Floats::load(&values[i]).store(to);
  }
}

/// The faster of the two functions, among those that can read the matrix.
template <class Unit>
auto line_widener(const ScaledMatrix& matrix) {
  const bool plain = matrix.is_values_and_scales() && !(in_f64<Unit> && is_integer(matrix.values.type));
  return plain ? widen_line<Unit> : widen_coded_line<Unit>;
}

}  // namespace estoc::detail::cpu

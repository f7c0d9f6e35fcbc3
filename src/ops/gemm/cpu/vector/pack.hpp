#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "cpu/vector/coded_lines.hpp"
#include "ops/gemm/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// Sixteen bytes of each of `Unit::lanes` rows become rows of one vector each: four of floats, or two of doubles.
template <class Unit, class Real>
void transpose_run(const Real* from, std::int64_t from_pitch, Real* to, std::int64_t to_pitch) {
  using Vector = typename Unit::Vector;
  const auto runs = [&](int row) {
    // The rows of one vector are a run's length apart, which is this many floats for either type.
    const std::int64_t floats_apart = 4 * from_pitch;
    return __builtin_bit_cast(
        Vector, Unit::gather_quads(reinterpret_cast<const float*>(from + row * from_pitch), floats_apart));
  };
  const auto zip_into = [&](int row, Vector a, Vector b) {
    const Vector low = Unit::zip_low(a, b);
    const Vector high = Unit::zip_high(a, b);
    std::memcpy(to + row * to_pitch, &low, sizeof low);
    std::memcpy(to + (row + 1) * to_pitch, &high, sizeof high);
  };
  const Vector first = runs(0);
  const Vector second = runs(1);
  if constexpr (in_f64<Unit>) {
    zip_into(0, first, second);
  } else {
    const Vector third = runs(2);
    const Vector fourth = runs(3);
    zip_into(0, Unit::zip_low(first, third), Unit::zip_low(second, fourth));
    zip_into(2, Unit::zip_high(first, third), Unit::zip_high(second, fourth));
  }
}

/// Widens a few columns at a time into a buffer in L1, and transposes that. So no narrow type is ever transposed.
template <class Unit>
void pack_by_columns(const ScaledMatrix& matrix, const Region& region, const Panels<RealOf<Unit>>& packed) {
  using Real = RealOf<Unit>;
  constexpr std::int64_t width = Chunk<Unit>::size;
  constexpr std::int64_t length = 1024 / sizeof(Real);
  constexpr std::int64_t pitch = length + cache_line_bytes / sizeof(Real);
  alignas(cache_line_bytes) std::array<Real, Unit::lanes * pitch> columns;
  const ScaledMatrix transposed = matrix.transposed();
  const auto widen = line_widener<Unit>(matrix);
  for (std::int64_t left = 0; left < round_up(region.columns, width); left += Unit::lanes) {
    Real* const to = packed.data + left / width * packed.panel_pitch + left % width;
    for (std::int64_t top = 0; top < region.rows; top += length) {
      const std::int64_t rows = min(length, region.rows - top);
      for (std::int64_t lane = 0; lane < Unit::lanes; ++lane) {
        Real* const column = &columns[lane * pitch];
        if (left + lane < region.columns) {
          widen(transposed, {region.batch, region.left + left + lane, region.top + top, rows}, column, width);
        } else {
          std::memset(column, 0, round_up(rows, 4) * sizeof(Real));
        }
      }
      for (std::int64_t row = 0; row < rows; row += 16 / sizeof(Real)) {
        transpose_run<Unit>(&columns[row], pitch, to + (top + row) * packed.row_pitch, packed.row_pitch);
      }
    }
  }
}

template <class Unit>
[[gnu::flatten]] void pack(const ScaledMatrix& matrix, const Region& region, const Panels<RealOf<Unit>>& packed) {
  // A column of only a few elements costs more to start than they do to gather.
  if (lies_by_columns(matrix.values) && region.rows > 4) return pack_by_columns<Unit>(matrix, region, packed);
  const auto widen = line_widener<Unit>(matrix);
  for (std::int64_t row = 0; row < region.rows; ++row) {
    widen(matrix, {region.batch, region.top + row, region.left, region.columns}, packed.data + row * packed.row_pitch,
          packed.panel_pitch);
  }
}

}  // namespace estoc::detail::cpu

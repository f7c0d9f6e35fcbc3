// Dot products of a few rows with codes that are contiguous along K, and are widened in registers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/gemm/cpu/vector/code_rows.hpp"
#include "ops/gemm/cpu/vector/fixed_point.hpp"

namespace estoc::detail::cpu {

/// Calls `visit(index, values)` for each unsigned field of the words, with its values less `zeros`.
///
/// In the mantissa of the power of two whose ulp is 1 at the field's lowest bit, a field adds its own value. So one AND
/// makes a float of it, and one subtraction takes off both the power and the zero point, exactly. Taking the zero point
/// off the sum instead would cancel, and would turn an infinite activation into NaN.
template <class Unit, int Bits, class Visit>
void for_each_field(typename Unit::Integers words, typename Unit::Vector zeros, std::int32_t upper_ones, Visit visit) {
  constexpr int per_half = 16 / Bits;
#pragma GCC unroll 8
  for (int index = 0; index < 2 * per_half; ++index) {
    const int shift = index % per_half * Bits;
    const auto power = static_cast<float>(1 << (23 - shift));
    const std::int32_t mask = __builtin_bit_cast(std::int32_t, power) | ((1 << Bits) - 1) << shift;
    const auto half = (index < per_half ? words : words >> 16) | upper_ones;
    visit(index, __builtin_bit_cast(typename Unit::Vector, half & mask) - (zeros + power));
  }
}

/// The same for e2m1 codes, but it gives twice their values. Those are whole, and are looked up as bytes, plus 12.
template <class Unit, class Visit>
void for_each_e2m1(typename Unit::Integers words, std::int32_t upper_ones, Visit visit) {
  static constexpr std::uint8_t table[]{12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
  using Vector = typename Unit::Vector;
#pragma GCC unroll 2
  for (int odd = 0; odd < 2; ++odd) {
    for_each_field<Unit, 8>(Unit::look_up_bytes(table, words >> 4 * odd & 0x0f0f0f0f), Vector{} + 12, upper_ones,
                            [&](int index, Vector values) { visit(2 * index + odd, values); });
  }
}

/// Adds to the first sum of each of `Rows` rows. `Type` is u4, u8 or e2m1, since signed codes are made unsigned.
template <class Unit, DType Type, int Rows>
[[gnu::noinline, gnu::flatten]] void add_code_row(const Panels<float>& a, const CodeLayout<Unit>& layout,
                                                  const CodeRow<Unit>& row, std::int64_t lookahead,
                                                  const Panels<float>& sums) {
  using Vector = typename Unit::Vector;
  using Integers = typename Unit::Integers;
  constexpr int bits = size_in_bits(Type);
  // Too few chains of multiply-adds would wait on themselves.
  constexpr int chains = Rows < 4 ? 2 : 1;
  // If the compiler knew these bits, it would make an AND and an OR of each field's AND.
  std::int32_t upper_ones = ~0xffff;
  asm("" : "+r"(upper_ones));
  const std::int64_t whole_bytes = layout.bytes / cache_line_bytes * cache_line_bytes;
  std::array<Vector, Rows> totals{};
  for (std::int64_t step = 0; step < layout.steps; ++step) {
    const std::int32_t* const blocks = &layout.block_of_word[step * Unit::lanes];
    Vector scales = row.scales[*blocks] - Vector{};
    Vector zeros = row.zeros[*blocks] - Vector{};
    if (!layout.one_block_a_step) {
      const Integers indices = read<Integers>(blocks) - *blocks;
      scales = Unit::look_up(&row.scales[*blocks], indices);
      zeros = Unit::look_up(&row.zeros[*blocks], indices);
    }
    const std::int64_t at = step * layout.step_bytes;
    __builtin_prefetch(row.bytes + at + lookahead, 0, 2);
    const auto words = read<Integers>(at < whole_bytes ? row.bytes + at : &row.last_line[at % cache_line_bytes]);
    const float* const elements = a.data + step * (32 / bits) * Unit::lanes;
    std::array<Vector, Rows * chains> dots;
    const auto multiply = [&](int index, Vector weights) {
#pragma GCC unroll 4
      for (int i = 0; i < Rows; ++i) {
        const auto x = read<Vector>(elements + i * a.row_pitch + index * Unit::lanes);
        Vector& dot = dots[i * chains + index % chains];
        dot = index < chains ? x * weights : Unit::multiply_add(x, weights, dot);
      }
    };
    if constexpr (Type == DType::e2m1) {
      for_each_e2m1<Unit>(words, upper_ones, multiply);
    } else {
      for_each_field<Unit, bits>(words ^ layout.signs, zeros, upper_ones, multiply);
    }
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
      totals[i] =
          Unit::multiply_add(chains == 1 ? dots[i] : dots[i * chains] + dots[(i + 1) * chains - 1], scales, totals[i]);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < Rows; ++i) {
    sums.data[i * sums.row_pitch] += sum_of_lanes<Unit>(totals[i]) * (Type == DType::e2m1 ? 0.5F : 1);
  }
}

template <class Unit, DType Type>
constexpr std::array code_row_routines{add_code_row<Unit, Type, 1>, add_code_row<Unit, Type, 2>,
                                       add_code_row<Unit, Type, 4>};

template <class Unit>
[[gnu::flatten]] void multiply_by_codes(const Panels<float>& a, std::int64_t rows, const ScaledMatrix& codes,
                                        const Region& part, const Panels<float>& sums) {
  const ScaledMatrix b = codes.transposed();
  const Region region{part.batch, part.left, part.top, part.columns, part.rows};
  const CodeLayout<Unit> layout(b, region);
  for (std::int64_t i = 0; i < rows; ++i) layout.interleave(a.data + i * a.row_pitch);
  if constexpr (multiplies_bytes<Unit>) {
    if (rows == 1 && add_in_fixed_point(a.data, b, layout, region, sums.data)) return;
  }
  const auto& routines = b.values.type == DType::e2m1 ? code_row_routines<Unit, DType::e2m1>
                         : layout.bits == 4           ? code_row_routines<Unit, DType::u4>
                                                      : code_row_routines<Unit, DType::u8>;
  const std::int64_t lookahead = 4 * b.values.row_stride * layout.bits / 8;
  // A row's scales are widened while the row before it is multiplied, so that no dot product waits for them.
  std::array<CodeRow<Unit>, 2> two;
  for (std::int64_t column = -1; column < region.rows; ++column) {
    const std::int64_t next = column + 1;
    if (next < region.rows) two[next % 2].read(b, layout, region.batch, region.top + next, region.left);
    for (std::int64_t top = 0; column >= 0 && top < rows;) {
      const std::int64_t log_rows = min((rows - top) / 2, 2);
      routines[log_rows]({a.data + top * a.row_pitch, a.row_pitch}, layout, two[column % 2], lookahead,
                         {sums.data + top * sums.row_pitch + column, sums.row_pitch});
      top += 1 << log_rows;
    }
  }
}

}  // namespace estoc::detail::cpu

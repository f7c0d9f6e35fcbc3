// Moving values between registers and the rows of an array of heads.
#pragma once

#include <estoc/tile/rows.hpp>

#include "ops/attention/cuda/rows.hpp"

namespace estoc::detail {

/// Reads four columns from a multiple of 4 on, in any type and with any strides. Those that the row lacks are zeros.
ESTOC_DEVICE float4 load_four(const HeadRows& rows, const std::byte* row, int column) {
  if (!rows.aligned || column + 4 > rows.columns) {
    const auto read = [&](int i) { return column + i < rows.columns ? rows.read(row, column + i) : 0; };
    return {read(0), read(1), read(2), read(3)};
  }
  if (rows.type == DType::f32) return reinterpret_cast<const float4*>(row)[column / 4];
  const uint2 pairs = reinterpret_cast<const uint2*>(row)[column / 4];
  const auto widen = [&](std::uint32_t word) {
    const auto bits = static_cast<std::uint16_t>(word);
    return rows.type == DType::f16 ? static_cast<float>(f16::from_bits(bits))
                                   : static_cast<float>(bf16::from_bits(bits));
  };
  return {widen(pairs.x), widen(pairs.x >> 16), widen(pairs.y), widen(pairs.y >> 16)};
}

/// Writes those of four such columns that the row has.
ESTOC_DEVICE void store_four(const HeadRows& rows, std::byte* row, int column, float4 values) {
  if (!rows.aligned || column + 4 > rows.columns) {
    ESTOC_NO_UNROLL
    for (int i = column; i < min(column + 4, rows.columns); ++i) {
      rows.write(row, i, values.x);
      values = {values.y, values.z, values.w, 0};
    }
  } else if (rows.type == DType::f32) {
    reinterpret_cast<float4*>(row)[column / 4] = values;
  } else {
    const auto pack = [&](float low, float high) {
      return rows.type == DType::f16 ? pack_pair<f16>(low, high) : pack_pair<bf16>(low, high);
    };
    reinterpret_cast<uint2*>(row)[column / 4] = {pack(values.x, values.y), pack(values.z, values.w)};
  }
}

/// Writes a warp's accumulator, from column `first` of any array on. A null row is not written.
template <int Columns>
ESTOC_DEVICE void store_in_fours(const HeadRows& array, const RowValues<std::byte*>& rows, int first,
                                 const Accumulator<Columns>& acc) {
  // Neighbouring lanes swap a pair, so that each has four columns of one of their two rows.
  const bool odd = lane_index() % 2 == 1;
  std::byte* const row = odd ? rows[1] : rows[0];
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 8; ++i) {
    const float* const own = &acc.values[4 * i];
    const float x = __shfl_xor_sync(~0U, odd ? own[0] : own[2], 1);
    const float y = __shfl_xor_sync(~0U, odd ? own[1] : own[3], 1);
    if (row == nullptr) continue;
    store_four(array, row, first + 8 * i + lane_index() % 4 / 2 * 4,
               odd ? float4{x, y, own[2], own[3]} : float4{own[0], own[1], x, y});
  }
}

/// The same in far fewer instructions, for an array that is aligned, is of `T` or f32, and has a multiple of 8 columns.
/// TMA cannot serve, since it would run on into the next of some packed sequences. Each row is multiplied by its
/// factor.
template <class T, int Columns>
ESTOC_DEVICE void store_accumulator(bool in_f32, int columns, const RowValues<std::byte*>& rows, int first,
                                    const Accumulator<Columns>& acc, const RowValues<>& factors) {
  const int quad_lane = lane_index() % 4;
  const bool odd = quad_lane % 2 == 1;
  if (in_f32) {
    ESTOC_UNROLL
    for (int i = 0; i < Columns / 2; i += 2) {
      const int column = first + acc.column(quad_lane, i);
      if (rows[i / 2 % 2] == nullptr || column >= columns) continue;
      reinterpret_cast<float2*>(rows[i / 2 % 2])[column / 2] = {acc.values[i] * factors[i / 2 % 2],
                                                                acc.values[i + 1] * factors[i / 2 % 2]};
    }
    return;
  }
  // Neighbouring lanes swap a pair, so that each has four columns and a quad writes a whole sector.
  const int own = first + quad_lane / 2 * 4 + (odd ? 8 : 0);
  ESTOC_UNROLL
  for (int half = 0; half < 2; ++half) {
    auto* const row = reinterpret_cast<uint2*>(rows[half]);
    const int left_over = row == nullptr ? 0 : columns - own;
    ESTOC_UNROLL
    for (int column = 0; column < Columns; column += 16) {
      const float* const values = &acc.values[acc.value_at(half, column / 4)];
      const std::uint32_t low = pack_pair<T>(values[0] * factors[half], values[1] * factors[half]);
      const std::uint32_t high = pack_pair<T>(values[4] * factors[half], values[5] * factors[half]);
      const std::uint32_t swapped = __shfl_xor_sync(~0U, odd ? low : high, 1);
      if (column < left_over) row[own / 4 + column / 4] = {odd ? swapped : low, odd ? high : swapped};
    }
  }
}

}  // namespace estoc::detail

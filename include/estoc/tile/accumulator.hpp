#pragma once

#include <estoc/config.hpp>
#include <estoc/layout/for_kernels.hpp>

namespace estoc {

/// A warp's 16 rows of a product, as both wgmma and mma.sync spread them over its lanes.
/// Warp w of a warpgroup holds rows 16 w onwards of a wgmma's 64.
template <int Columns, class ValueType = float>
struct Accumulator {
  static_assert(Columns % 8 == 0 && Columns >= 8 && Columns <= 256, "wgmma's N must be a multiple of 8, from 8 to 256");
  using Value = ValueType;
  static constexpr int rows = 16;
  static constexpr int columns = Columns;
  static constexpr int count = Columns / 2;

  /// (lane, value) to the column-major index of an element.
  static constexpr Layout layout{{{4, 8}, {2, 2, Columns / 8}}, {{2 * rows, 1}, {rows, 8, 8 * rows}}};
  static constexpr Layout row_layout = compose(Layout{{rows, Columns}, {1, 0}}, layout);
  static constexpr Layout column_layout = compose(Layout{{rows, Columns}, {0, 1}}, layout);

  ESTOC_HOST_DEVICE static constexpr int row(int lane, int value) { return at<row_layout>(lane, value); }
  ESTOC_HOST_DEVICE static constexpr int column(int lane, int value) { return at<column_layout>(lane, value); }

  /// The value that lies in a lane's upper (0) or lower (1) row, and in the `nth` of that lane's columns.
  ESTOC_HOST_DEVICE static constexpr int value_at(int half, int nth) { return nth / 2 * 4 + half * 2 + nth % 2; }

  /// A copy of `Width` columns, from column `Width * index` on. Only a constant index keeps it in registers.
  template <int Width>
  [[nodiscard]] ESTOC_DEVICE Accumulator<Width, Value> chunk(int index) const {
    Accumulator<Width, Value> part;
    ESTOC_UNROLL
    for (int i = 0; i < Width / 2; ++i) part.values[i] = values[index * (Width / 2) + i];
    return part;
  }

  template <int Width>
  ESTOC_DEVICE void set_chunk(int index, const Accumulator<Width, Value>& part) {
    ESTOC_UNROLL
    for (int i = 0; i < Width / 2; ++i) values[index * (Width / 2) + i] = part.values[i];
  }

  ESTOC_DEVICE void clear() {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) values[i] = 0;
  }

  Value values[count];
};

}  // namespace estoc

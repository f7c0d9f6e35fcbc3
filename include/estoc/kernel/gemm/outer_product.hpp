// True FP32, which no tensor core has, as a sum of outer products of MN-major operands.
#pragma once

#include <estoc/tile/warp.hpp>

namespace estoc::detail {

struct alignas(16) FourFloats {
  float values[4];
};

/// A warp's lanes lie 8 by 4 on its part of D, and each one's rows and columns come in fours.
struct OuterProduct {
  // A load of 16 bytes takes half as long if each lane shares its address with the next, or with the next but one. This
  // order of the lanes gives both operands that.
  ESTOC_DEVICE static int row_of(int i) { return i / 4 * 32 + (lane_index() / 8 * 2 + lane_index() % 2) * 4 + i % 4; }
  ESTOC_DEVICE static int column_of(int j) { return j / 4 * 16 + lane_index() / 2 % 4 * 4 + j % 4; }

  /// Adds one product to `sum_at(i, j)`, for each of a lane's rows and columns.
  template <int RowFours, int ColumnFours, class SumAt>
  ESTOC_DEVICE static void add(const FourFloats (&a)[RowFours], const FourFloats (&b)[ColumnFours], SumAt sum_at) {
    constexpr int rows = 4 * RowFours;
    ESTOC_UNROLL
    for (int product = 0; product < rows * 4 * ColumnFours; ++product) {
      // The rows are walked to and fro, so that each multiply-add reuses an operand of the one before.
      const int j = product / rows;
      const int i = j % 2 == 0 ? product % rows : rows - 1 - product % rows;
      sum_at(i, j) = fmaf(a[i / 4].values[i % 4], b[j / 4].values[j % 4], sum_at(i, j));
    }
  }
};

}  // namespace estoc::detail

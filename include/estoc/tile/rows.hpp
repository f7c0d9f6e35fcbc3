// Operations on the rows of an `Accumulator`, as softmax and normalisation need them. Each row is spread over four
// neighbouring lanes (a quad), and each lane has a share of two rows. The block is one-dimensional.
#pragma once

#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/reduction.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc {

/// One value for each of the two rows that a lane has a share of.
template <class T = float>
struct RowValues {
  static constexpr int count = 2;

  /// Which of the warp's 16 rows a lane's value `i` belongs to.
  ESTOC_HOST_DEVICE static constexpr int row(int lane, int i) { return Accumulator<8>::row(lane, 2 * i); }

  ESTOC_HOST_DEVICE T& operator[](int i) { return values[i]; }
  ESTOC_HOST_DEVICE const T& operator[](int i) const { return values[i]; }

  T values[count];
};

/// Combines this lane's share of each row, with no shuffle. A running total can stay in this form until the end.
template <int Columns, class Value, class Combine>
ESTOC_DEVICE RowValues<Value> reduce_rows_in_lane(const Accumulator<Columns, Value>& acc, Combine combine) {
  RowValues<Value> result;
  ESTOC_UNROLL
  for (int row = 0; row < 2; ++row) {
    Value share[Columns / 4];
    ESTOC_UNROLL
    for (int i = 0; i < Columns / 4; ++i) share[i] = acc.values[acc.value_at(row, i)];
    result[row] = thread_reduce(share, combine);
  }
  return result;
}

/// Combines the four lanes' shares of each row by two xor-shuffles, and gives all four the result. The whole warp calls
/// it. `combine` must commute, which spares the selects that `warp_reduce` spends on the order of its arguments.
template <class Value, class Combine>
ESTOC_DEVICE RowValues<Value> reduce_rows(RowValues<Value> shares, Combine combine) {
  ESTOC_UNROLL
  for (int row = 0; row < 2; ++row) {
    shares[row] = combine(shares[row], __shfl_xor_sync(~0U, shares[row], 1));
    shares[row] = combine(shares[row], __shfl_xor_sync(~0U, shares[row], 2));
  }
  return shares;
}

/// Both steps: the reduction of each whole row.
template <int Columns, class Value, class Combine>
ESTOC_DEVICE RowValues<Value> reduce_rows(const Accumulator<Columns, Value>& acc, Combine combine) {
  return reduce_rows(reduce_rows_in_lane(acc, combine), combine);
}

/// Replaces each element with `transform(element, the value of its row)`.
template <int Columns, class Value, class T, class Transform>
ESTOC_DEVICE void transform_rows(Accumulator<Columns, Value>& acc, const RowValues<T>& rows, Transform transform) {
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 2; ++i) acc.values[i] = transform(acc.values[i], rows[i / 2 % 2]);
}

template <int Columns, class Value>
ESTOC_DEVICE void scale_rows(Accumulator<Columns, Value>& acc, const RowValues<Value>& scales) {
  transform_rows(acc, scales, [](Value element, Value scale) { return element * scale; });
}

/// Calls `visit(element, row, column)` with a reference to each of this lane's elements. Rows count from the warp's
/// first.
template <class Acc, class Visit>
ESTOC_DEVICE void for_each_element(Acc& acc, Visit visit) {
  const int lane = lane_index();
  ESTOC_UNROLL
  for (int i = 0; i < Acc::count; ++i) visit(acc.values[i], Acc::row(lane, i), Acc::column(lane, i));
}

}  // namespace estoc

#pragma once

#include <cstdint>

#include <estoc/config.hpp>
#include <estoc/tile/global_matrix.hpp>

namespace estoc {

/// A tensor in global memory whose extents and strides are known only at run time, to pass to a kernel by value. As in
/// NumPy the outermost axis comes first. Strides count elements, and may be negative, or 0 to broadcast.
template <class T, int Rank>
struct GlobalTensor {
  static_assert(Rank >= 2, "a global tensor has rank 2 or more");

  T* data = nullptr;
  std::int64_t extents[Rank] = {};
  std::int64_t strides[Rank] = {};

  template <class... Indices>
  ESTOC_HOST_DEVICE T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == Rank, "an element needs one index for each axis");
    return data[offset_of<Rank, Rank>(indices...)];
  }

  /// The matrix along two axes, by default the last two, at these indices of the others. For a tensor
  /// [batch, token, head, d], one head is `matrix<1, 3>(batch, head)`.
  template <int RowAxis = Rank - 2, int ColumnAxis = Rank - 1, class... Indices>
  [[nodiscard]] ESTOC_HOST_DEVICE GlobalMatrix<T> matrix(Indices... indices) const {
    static_assert(RowAxis != ColumnAxis && min(RowAxis, ColumnAxis) >= 0 && max(RowAxis, ColumnAxis) < Rank,
                  "a matrix lies along two different axes of its tensor");
    static_assert(sizeof...(Indices) == Rank - 2, "a matrix needs one index for each of the other axes");
    return {data + offset_of<RowAxis, ColumnAxis>(indices...), extents[RowAxis], extents[ColumnAxis], strides[RowAxis],
            strides[ColumnAxis]};
  }

 private:
  /// The indices belong to the axes other than these two, in order.
  template <int Skipped, int AlsoSkipped, class... Indices>
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t offset_of(Indices... indices) const {
    const std::int64_t list[] = {static_cast<std::int64_t>(indices)..., 0};
    std::int64_t offset = 0;
    int next = 0;
    ESTOC_UNROLL
    for (int axis = 0; axis < Rank; ++axis) {
      if (axis != Skipped && axis != AlsoSkipped) offset += list[next++] * strides[axis];
    }
    return offset;
  }
};

}  // namespace estoc

// Checked operands, in the plain form that back ends and kernels take.
#pragma once

#include <cstdint>

#include <estoc/config.hpp>
#include <estoc/numeric/device/dtype.hpp>
#include <estoc/numeric/floats.hpp>

namespace estoc::detail {

/// A batch of matrices whose extents are kept by the problem. Null `data` means that the operand is absent.
struct Matrix {
  void* data = nullptr;
  DType type = DType::f32;
  std::int64_t batch_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE bool present() const { return data != nullptr; }

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t offset(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return batch * batch_stride + row * row_stride + column * column_stride;
  }

  template <class T>
  [[nodiscard]] ESTOC_HOST_DEVICE T& at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return static_cast<T*>(data)[offset(batch, row, column)];
  }

  [[nodiscard]] ESTOC_HOST_DEVICE Matrix transposed() const {
    return {data, type, batch_stride, column_stride, row_stride};
  }

  friend bool operator==(const Matrix&, const Matrix&) = default;
};

/// A GEMM's FP8 output has a scale for this many columns of each row, from a largest magnitude of at least the floor.
inline constexpr int output_block = 128;
inline constexpr float output_amax_floor = 1e-10F;

/// How scale blocks cut one axis.
struct Blocking {
  std::int64_t block = 1;
  std::int64_t origin = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t block_of(std::int64_t index) const { return (index + origin) / block; }

  /// The number of blocks that `extent` elements touch.
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t count(std::int64_t extent) const {
    return extent == 0 ? 0 : block_of(extent - 1) + 1;
  }

  /// Whether each aligned run of `group` elements lies inside one block.
  [[nodiscard]] ESTOC_HOST_DEVICE bool uniform_over(std::int64_t group, std::int64_t extent) const {
    return count(extent) <= 1 || (block % group == 0 && origin % group == 0);
  }
};

/// A matrix and, if `scales` is present, its f32 or e8m0 scales.
struct ScaledMatrix {
  Matrix values;
  Matrix scales;
  Blocking rows;
  Blocking columns;

  [[nodiscard]] ESTOC_HOST_DEVICE float scale(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return scales.present() ? block_scale(batch, rows.block_of(row), columns.block_of(column)) : 1.0F;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE float block_scale(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return scales.type == DType::e8m0 ? static_cast<float>(scales.at<e8m0>(batch, row, column))
                                      : scales.at<float>(batch, row, column);
  }

  [[nodiscard]] ESTOC_HOST_DEVICE ScaledMatrix transposed() const {
    return {values.transposed(), scales.transposed(), columns, rows};
  }
};

}  // namespace estoc::detail

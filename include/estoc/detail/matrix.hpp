// Checked operands, in the plain form that back ends and kernels take.
#pragma once

#include <cstdint>

#include <estoc/config.hpp>
#include <estoc/detail/packing.hpp>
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

/// Element `index` of an array of scales.
ESTOC_HOST_DEVICE float load_scale(const void* scales, DType type, std::int64_t index) {
  if (type == DType::f32) return static_cast<const float*>(scales)[index];
  if (type == DType::e8m0) return static_cast<float>(static_cast<const e8m0*>(scales)[index]);
  if (type == DType::e4m3) return static_cast<float>(static_cast<const e4m3*>(scales)[index]);
  if (type == DType::f16) return static_cast<float>(static_cast<const f16*>(scales)[index]);
  return static_cast<float>(static_cast<const bf16*>(scales)[index]);
}

/// A matrix and, if `scales` is present, the other parts of its `Scaled`. scaled_element.hpp gives its elements.
struct ScaledMatrix {
  Matrix values;
  Matrix scales;
  Blocking rows;
  Blocking columns;
  Matrix zeros;
  Matrix tensor_scale;                      // This and `group_index` are broadcast to the extents of `values`.
  Matrix group_index;                       // It replaces the blocking of the `scattered` axis.
  std::int64_t scattered_blocks = 0;        // Along that axis.
  MatrixAxis scattered = MatrixAxis::none;  // That is K.
  MatrixAxis shuffled = MatrixAxis::none;   // The codes lie along it in the order of `shuffled_index`.
  bool for_fp8 = false;                     // They are shuffled in fours, and each is an s4 as `folded` gives it.
  bool sorted = false;  // The groups are contiguous after all, and `group_index` says where each k is stored.
  /// `values` are then contiguous along this axis, whatever its stride says, and half as many. There are no `scales`,
  /// and kernel/gemm/sparse_format.hpp describes the `metadata`.
  MatrixAxis sparse = MatrixAxis::none;
  Matrix metadata;

  /// Whether an element is more than a float of whole bytes times a scale. Few kernels take such an operand.
  [[nodiscard]] ESTOC_HOST_DEVICE bool coded() const {
    return sparse == MatrixAxis::none && ((scales.present() && is_integer(values.type)) || !is_values_and_scales());
  }

  /// Whether `values` and `scales` are all that there is, with an address for each element.
  [[nodiscard]] ESTOC_HOST_DEVICE bool is_values_and_scales() const {
    return !is_sub_byte(values.type) && !zeros.present() && !tensor_scale.present() && scattered == MatrixAxis::none &&
           shuffled == MatrixAxis::none && sparse == MatrixAxis::none;
  }

  /// For a matrix with no `group_index`.
  [[nodiscard]] ESTOC_HOST_DEVICE float scale(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return scales.present() ? block_scale(batch, rows.block_of(row), columns.block_of(column)) : 1.0F;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE float block_scale(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return load_scale(scales.data, scales.type, scales.offset(batch, row, column));
  }

  [[nodiscard]] ESTOC_HOST_DEVICE ScaledMatrix transposed() const {
    return {.values = values.transposed(),
            .scales = scales.transposed(),
            .rows = columns,
            .columns = rows,
            .zeros = zeros.transposed(),
            .tensor_scale = tensor_scale.transposed(),
            .group_index = group_index.transposed(),
            .scattered_blocks = scattered_blocks,
            .scattered = swapped(scattered),
            .shuffled = swapped(shuffled),
            .for_fp8 = for_fp8,
            .sorted = sorted,
            .sparse = swapped(sparse),
            .metadata = metadata.transposed()};
  }
};

}  // namespace estoc::detail

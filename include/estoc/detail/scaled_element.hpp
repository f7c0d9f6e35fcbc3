// What an element of a `ScaledMatrix` stands for, whatever its types and parts.
#pragma once

#include <estoc/detail/element.hpp>
#include <estoc/numeric/packed.hpp>

namespace estoc::detail {

/// Where `prepack` puts code `k` of a row, so that a kernel widens it in few instructions. Of each 16 bytes, ldmatrix
/// gives lane q of a quad word q. That word holds the pairs of codes from 2q on, eight apart, which are the lane's part
/// of a tensor core's operand. A pair lies 16 bits apart, so that one mask moves it to the halves of a register.
ESTOC_HOST_DEVICE constexpr std::int64_t shuffled_index(std::int64_t k, int code_bits) {
  const int per_word = 32 / code_bits;
  const auto inside = static_cast<int>(k % (4 * per_word));
  const int lane = inside / 2 % 4;
  return k - inside + lane * per_word + inside % 2 * (per_word / 2) + inside / 8;
}

/// The element at an offset, of any real type up to 32 bits wide but s32, or of f64.
template <class Real>
ESTOC_HOST_DEVICE Real load_number(const Matrix& matrix, std::int64_t offset) {
  const auto* const bytes = static_cast<const std::uint8_t*>(matrix.data);
  switch (matrix.type) {
    case DType::u4: return static_cast<Real>(load_packed<u4>(bytes, offset));
    case DType::s4: return static_cast<Real>(load_packed<s4>(bytes, offset));
    case DType::e2m1: return static_cast<Real>(load_packed<e2m1>(bytes, offset));
    case DType::u8: return bytes[offset];
    case DType::s8: return static_cast<std::int8_t>(bytes[offset]);
    default:
      return visit_float_type(
          matrix.type, [&]<class T>(T) { return static_cast<Real>(static_cast<const T*>(matrix.data)[offset]); });
  }
}

/// The indices of an element's scale and zero point.
struct BlockIndex {
  std::int64_t row;
  std::int64_t column;
};

ESTOC_HOST_DEVICE std::int64_t load_index(const Matrix& index, std::int64_t batch, std::int64_t row,
                                          std::int64_t column) {
  return index.type == DType::s32 ? index.at<std::int32_t>(batch, row, column)
                                  : index.at<std::int64_t>(batch, row, column);
}

ESTOC_HOST_DEVICE BlockIndex block_index(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row,
                                         std::int64_t column) {
  if (matrix.scattered == MatrixAxis::none) return {matrix.rows.block_of(row), matrix.columns.block_of(column)};
  const std::int64_t block =
      min(max(load_index(matrix.group_index, batch, row, column), 0), matrix.scattered_blocks - 1);
  return matrix.scattered == MatrixAxis::rows ? BlockIndex{block, column} : BlockIndex{row, block};
}

template <class Real>
ESTOC_HOST_DEVICE Real value_of(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
  const auto stored = [&](MatrixAxis axis, std::int64_t index) {
    return matrix.shuffled == axis ? shuffled_index(index, size_in_bits(matrix.values.type)) : index;
  };
  Real value = load_number<Real>(
      matrix.values, matrix.values.offset(batch, stored(MatrixAxis::rows, row), stored(MatrixAxis::columns, column)));
  if (!matrix.scales.present()) return value;
  const BlockIndex block = block_index(matrix, batch, row, column);
  if (matrix.zeros.present())
    value -= load_number<Real>(matrix.zeros, matrix.zeros.offset(batch, block.row, block.column));
  value *= matrix.block_scale(batch, block.row, block.column);
  return matrix.tensor_scale.present() ? value * matrix.tensor_scale.at<float>(batch, row, column) : value;
}

}  // namespace estoc::detail

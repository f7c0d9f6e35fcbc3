// What an element of a `ScaledMatrix` stands for, whatever its types and parts.
#pragma once

#include <estoc/detail/element.hpp>
#include <estoc/numeric/packed.hpp>

namespace estoc::detail {

/// Where `prepack` puts code `k` of a row, so that a kernel widens it in few instructions. Of each 16 bytes, ldmatrix
/// gives lane q of a quad word q, which holds that lane's part of a tensor core's operand: every fourth pair of codes
/// or, for FP8, every fourth four. The codes of one lie evenly spaced, so that one mask moves them into a register.
ESTOC_HOST_DEVICE constexpr std::int64_t shuffled_index(std::int64_t k, int code_bits, bool for_fp8) {
  const int per_word = 32 / code_bits;
  const int run = for_fp8 ? 4 : 2;
  const auto inside = static_cast<int>(k % (4 * per_word));
  const int lane = inside / run % 4;
  return k - inside + lane * per_word + inside % run * (per_word / run) + inside / (4 * run);
}

/// Numbers 0, -1, 1, -2 and so on in turn. The lowest bit is then the sign, and adding it gives twice the magnitude.
ESTOC_HOST_DEVICE constexpr std::uint32_t folded(int value) {
  return static_cast<std::uint32_t>(value < 0 ? -2 * value - 1 : 2 * value);
}
ESTOC_HOST_DEVICE constexpr int unfolded(int code) { return code % 2 == 0 ? code / 2 : -(code + 1) / 2; }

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

/// In a sorted matrix, the row and the column are those at which the element is stored.
ESTOC_HOST_DEVICE BlockIndex block_index(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row,
                                         std::int64_t column) {
  if (matrix.scattered == MatrixAxis::none || matrix.sorted)
    return {matrix.rows.block_of(row), matrix.columns.block_of(column)};
  const std::int64_t block =
      min(max(load_index(matrix.group_index, batch, row, column), 0), matrix.scattered_blocks - 1);
  return matrix.scattered == MatrixAxis::rows ? BlockIndex{block, column} : BlockIndex{row, block};
}

template <class Real>
ESTOC_HOST_DEVICE Real value_of(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
  if (matrix.sorted)
    (matrix.scattered == MatrixAxis::rows ? row : column) = load_index(matrix.group_index, batch, row, column);
  const auto stored = [&](MatrixAxis axis, std::int64_t index) {
    return matrix.shuffled == axis ? shuffled_index(index, size_in_bits(matrix.values.type), matrix.for_fp8) : index;
  };
  Real value = load_number<Real>(
      matrix.values, matrix.values.offset(batch, stored(MatrixAxis::rows, row), stored(MatrixAxis::columns, column)));
  if (!matrix.scales.present()) return value;
  if (matrix.for_fp8) value = static_cast<Real>(unfolded(static_cast<int>(value) & 15));
  const BlockIndex block = block_index(matrix, batch, row, column);
  if (matrix.zeros.present())
    value -= load_number<Real>(matrix.zeros, matrix.zeros.offset(batch, block.row, block.column));
  value *= matrix.block_scale(batch, block.row, block.column);
  return matrix.tensor_scale.present() ? value * matrix.tensor_scale.at<float>(batch, row, column) : value;
}

}  // namespace estoc::detail

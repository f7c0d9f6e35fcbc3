#include "cpu/codes.hpp"

#include <estoc/detail/scaled_element.hpp>

namespace estoc::detail::cpu {
namespace {

/// Writes `byte_of(code)` for each 4-bit code of a line.
template <class ByteOf>
void split_bytes(const Matrix& matrix, const Line& line, void* to, ByteOf byte_of) {
  const auto* const from = static_cast<const std::uint8_t*>(matrix.data);
  auto* const bytes = static_cast<std::uint8_t*>(to);
  const std::int64_t first = matrix.offset(line.batch, line.row, line.left);
  const std::int64_t stride = matrix.column_stride;
  const std::int64_t count = line.columns;
  const std::int64_t pairs = stride == 1 && first % 2 == 0 ? count / 2 : 0;
#pragma omp simd
  for (std::int64_t i = 0; i < pairs; ++i) {
    const std::uint8_t pair = from[first / 2 + i];
    bytes[2 * i] = byte_of(pair & 15);
    bytes[2 * i + 1] = byte_of(pair >> 4);
  }
  for (std::int64_t i = 2 * pairs; i < count; ++i) bytes[i] = byte_of(load_packed<u4>(from, first + i * stride).bits);
}

/// An e5m2 has one more bit of mantissa, and an exponent bias that is 14 larger. Only 0.5 is subnormal as an e2m1.
std::uint8_t e5m2_bits_of_e2m1(std::uint8_t code) {
  const std::uint8_t magnitude = code & 7;
  const std::uint8_t above_half = magnitude == 1 ? 0 : 2 * magnitude;
  const std::uint8_t bits = magnitude == 0 ? 0 : above_half + (14 << 2);
  return code == magnitude ? bits : bits | 0x80;
}

void copy_e8m0_to_bf16(const Matrix& matrix, const Line& line, std::uint16_t* to) {
  const auto* const from = &matrix.at<std::uint8_t>(line.batch, line.row, line.left);
  const std::int64_t stride = matrix.column_stride;
  const std::int64_t count = line.columns;
  for (std::int64_t i = 0; i < count; ++i) {
    // The least, 2^-127, and NaN are the two that need a bit of mantissa.
    const std::uint8_t exponent = from[i * stride];
    to[i] = exponent << 7 | (exponent == 0 || exponent == 0xff ? 0x40 : 0);
  }
}

template <class Real>
void write_values(const ScaledMatrix& matrix, const Line& line, Real* to) {
  for (std::int64_t i = 0; i < line.columns; ++i) to[i] = value_of<Real>(matrix, line.batch, line.row, line.left + i);
}

}  // namespace

DType copy_to_stand_in(const Matrix& matrix, const Line& line, void* to) {
  if (matrix.type == DType::e8m0) {
    copy_e8m0_to_bf16(matrix, line, static_cast<std::uint16_t*>(to));
    return DType::bf16;
  }
  if (matrix.type == DType::e2m1) {
    split_bytes(matrix, line, to, [](std::uint8_t code) { return e5m2_bits_of_e2m1(code); });
    return DType::e5m2;
  }
  const std::uint8_t sign = matrix.type == DType::s4 ? 8 : 0;
  split_bytes(matrix, line, to, [sign](std::uint8_t code) -> std::uint8_t { return (code ^ sign) - sign; });
  return DType::s8;
}

void widen_each(const ScaledMatrix& matrix, const Line& line, float* to) { write_values(matrix, line, to); }
void widen_each(const ScaledMatrix& matrix, const Line& line, double* to) { write_values(matrix, line, to); }

}  // namespace estoc::detail::cpu

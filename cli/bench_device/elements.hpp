// How a benchmark reads and generates one element, written once for the host and the GPU.
#pragma once

#include <cmath>
#include <cstdint>
#include <utility>

#include <estoc/dtype.hpp>
#include <estoc/numeric/floats.hpp>

namespace estoc::cli {

template <class Action>
ESTOC_HOST_DEVICE auto with_elements(void* data, DType type, Action action) {
  if (type == DType::f64) return action(static_cast<double*>(data));
  if (type == DType::f32) return action(static_cast<float*>(data));
  if (type == DType::f16) return action(static_cast<f16*>(data));
  if (type == DType::bf16) return action(static_cast<bf16*>(data));
  if (type == DType::e4m3) return action(static_cast<e4m3*>(data));
  if (type == DType::e5m2) return action(static_cast<e5m2*>(data));
  if (type == DType::e8m0) return action(static_cast<e8m0*>(data));
  if (type == DType::s8) return action(static_cast<std::int8_t*>(data));
  if (type == DType::u8) return action(static_cast<std::uint8_t*>(data));
  if (type == DType::s32) return action(static_cast<std::int32_t*>(data));
  if (type == DType::s64) return action(static_cast<std::int64_t*>(data));
  detail::refuse_type("with_elements", type, "a type of whole bytes");
  // Only a kernel gets here, since it cannot throw. The host sees the trap as a failed launch.
#if defined(__CUDA_ARCH__)
  __trap();
#endif
  __builtin_unreachable();
}

ESTOC_HOST_DEVICE double read_element(void* data, DType type, std::int64_t index) {
  return with_elements(data, type, [index](auto* elements) { return static_cast<double>(elements[index]); });
}

/// Element `index` of an endless sequence of standard normal values: SplitMix64, then the Box-Muller transform.
ESTOC_HOST_DEVICE float standard_normal(std::uint64_t seed, std::int64_t index) {
  std::uint64_t bits = ((seed << 48) + static_cast<std::uint64_t>(index) + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  bits ^= bits >> 31;
  const float above_zero = static_cast<float>((bits >> 40) + 1) * 0x1p-24F;
  const float turn = static_cast<float>(bits & 0xffffff) * 0x1p-24F;
  return sqrtf(-2 * logf(above_zero)) * cosf(6.2831853F * turn);
}

/// For an integer type, the value is scaled by 32 and centred in a byte's range.
ESTOC_HOST_DEVICE void write_normal(void* data, DType type, std::int64_t index, std::uint64_t seed, float deviation) {
  float value = deviation * standard_normal(seed, index);
  if (is_integer(type)) value = fminf(fmaxf(rintf(32 * value), -128), 127) + (type == DType::u8 ? 128.0F : 0.0F);
  with_elements(data, type, [=]<class T>(T* elements) { elements[index] = static_cast<T>(value); });
}

/// The matrices of a `View`, in a form that a kernel can take. Calling it reads the first.
struct Strided {
  void* data = nullptr;
  DType type = DType::f32;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t batch_stride = 0;
  std::int64_t offset = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE Strided from_batch(std::int64_t batch) const {
    return {data, type, row_stride, column_stride, batch_stride, offset + batch * batch_stride};
  }

  ESTOC_HOST_DEVICE double operator()(std::int64_t row, std::int64_t column) const {
    return read_element(data, type, offset + row * row_stride + column * column_stride);
  }
};

/// The matrices of an `Operand`. Calling it gives the value that an element of the first stands for.
struct OperandMatrix {
  Strided values;
  Strided scales;  // Null data means none.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t block_rows = 1;
  std::int64_t block_columns = 1;
  std::int64_t origin_row = 0;
  std::int64_t origin_column = 0;
  std::int64_t batches = 1;

  [[nodiscard]] ESTOC_HOST_DEVICE OperandMatrix in_batch(std::int64_t batch) const {
    OperandMatrix one = *this;
    one.values = values.from_batch(batch);
    one.scales = scales.from_batch(batch);
    one.batches = 1;
    return one;
  }

  [[nodiscard]] OperandMatrix transposed() const {
    OperandMatrix turned = *this;
    std::swap(turned.values.row_stride, turned.values.column_stride);
    std::swap(turned.scales.row_stride, turned.scales.column_stride);
    std::swap(turned.rows, turned.columns);
    std::swap(turned.block_rows, turned.block_columns);
    std::swap(turned.origin_row, turned.origin_column);
    return turned;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE double scale(std::int64_t row, std::int64_t column) const {
    if (scales.data == nullptr) return 1;
    return scales((row + origin_row) / block_rows, (column + origin_column) / block_columns);
  }

  ESTOC_HOST_DEVICE double operator()(std::int64_t row, std::int64_t column) const {
    return values(row, column) * scale(row, column);
  }
};

}  // namespace estoc::cli

// What the rig does to one element, written once for the host and the GPU.
#pragma once

#include <cmath>
#include <cstdint>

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
  return action(static_cast<e5m2*>(data));
}

ESTOC_HOST_DEVICE double read_element(void* data, DType type, std::int64_t index) {
  return with_elements(data, type, [index](auto* elements) { return static_cast<double>(elements[index]); });
}

ESTOC_HOST_DEVICE void write_element(void* data, DType type, std::int64_t index, float value) {
  with_elements(data, type, [=]<class T>(T* elements) { elements[index] = static_cast<T>(value); });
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

/// One matrix of a `View`, in a form that a kernel can take.
struct Strided {
  void* data = nullptr;
  DType type = DType::f32;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  ESTOC_HOST_DEVICE double operator()(std::int64_t row, std::int64_t column) const {
    return read_element(data, type, row * row_stride + column * column_stride);
  }
};

/// One matrix of an `Operand`. Calling it gives the value that an element stands for.
struct Factor {
  Strided values;
  Strided scales;  // Null data means none.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t block_rows = 1;
  std::int64_t block_columns = 1;
  std::int64_t origin_row = 0;
  std::int64_t origin_column = 0;

  ESTOC_HOST_DEVICE double operator()(std::int64_t row, std::int64_t column) const {
    if (scales.data == nullptr) return values(row, column);
    return values(row, column) * scales((row + origin_row) / block_rows, (column + origin_column) / block_columns);
  }
};

/// Element (i, j) may be off by the rounding of the output, `rounding * |expected| + underflow`, plus the error of the
/// sum, `summing * (|expected| + partial_sum_of_norms * row_norms[i] * column_norms[j])`.
struct Comparison {
  Strided actual;
  Strided expected;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  const double* row_norms = nullptr;
  const double* column_norms = nullptr;
  double rounding = 0;
  double underflow = 0;
  double overflow = 0;  // The least magnitude that rounds to infinity in the type of `actual`.
  double summing = 0;
  double partial_sum_of_norms = 0;

  /// The error that rounding does not explain, as a share of what the sum is allowed: above 1 is wrong. Never NaN.
  [[nodiscard]] ESTOC_HOST_DEVICE float share_of_bound(std::int64_t row, std::int64_t column) const {
    const double found = actual(row, column);
    const double wanted = expected(row, column);
    if (found == wanted || (std::isnan(found) && std::isnan(wanted))) return 0;
    const bool overflowed = std::isinf(found) && found * wanted > 0;
    const double error =
        overflowed ? overflow - fabs(wanted) : fabs(found - wanted) - rounding * fabs(wanted) - underflow;
    if (error <= 0) return 0;
    const double allowed = summing * (fabs(wanted) + partial_sum_of_norms * row_norms[row] * column_norms[column]);
    const auto share = static_cast<float>(error / allowed);
    return std::isnan(share) ? HUGE_VALF : share;
  }
};

/// What a comparison found. Positions count along rows.
struct Tally {
  unsigned long long wrong = 0;  // The type that CUDA's atomic operations take.
  unsigned long long first_wrong = ~0ULL;
  unsigned long long last_wrong = 0;
  float worst_share = 0;

  ESTOC_HOST_DEVICE void count(std::int64_t position, float share) {
    worst_share = fmaxf(worst_share, share);
    if (share <= 1) return;
    last_wrong = static_cast<unsigned long long>(position);
    if (wrong++ == 0) first_wrong = last_wrong;
  }
};

}  // namespace estoc::cli

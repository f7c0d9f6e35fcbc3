// What the epilogue examples share, to check and to time themselves: a linear layer's operands, and their right
// product.
#pragma once

#include <initializer_list>

#include <estoc/numeric/floats.hpp>
#include <estoc/view.hpp>

#include "../example.hpp"

namespace example {

template <class T>
estoc::View view_of(const Matrix<T>& matrix) {
  const estoc::GlobalMatrix<T> global = matrix.view();
  const estoc::DType type = sizeof(T) == 4 ? estoc::DType::f32 : estoc::DType::bf16;
  return {global.data, type, {global.rows, global.columns}, {global.row_stride, 1}, estoc::Device::cuda()};
}

/// Of a matrix with one row.
inline estoc::View vector_of(const Matrix<float>& row) {
  return {row.view().data, estoc::DType::f32, {row.view().columns}, estoc::Device::cuda()};
}

/// With the bound widened by the rounding to BF16, which is half of a last place.
inline Expected in_bf16(Expected exact) {
  return {exact.value, exact.bound + 0x1p-8 * (std::fabs(exact.value) + exact.bound)};
}

/// The operands of `x @ w.T`, in BF16. A `gap` after each row leaves the rows misaligned.
struct Layer {
  Layer(int rows, int columns, int depth, int row_gap = 0)
      : m(rows), n(columns), k(depth), gap(row_gap), x(m, k, 8, gap), w(n, k, 8, gap) {
    x.fill(1);
    w.fill(2);
  }

  [[nodiscard]] Matrix<estoc::bf16> make_output() const { return {m, n, 8, gap}; }

  /// Each FP32 addition may lose one last place.
  [[nodiscard]] Expected product(std::int64_t row, std::int64_t column) const {
    Expected sum;
    for (int i = 0; i < k; ++i) {
      sum.value += x(row, i) * w(column, i);
      sum.bound += k * 0x1p-23 * std::fabs(x(row, i) * w(column, i));
    }
    return sum;
  }

  int m, n, k, gap;
  Matrix<estoc::bf16> x;
  Matrix<estoc::bf16> w;
};

/// Calls `check(a layer)` for whole tiles, for ragged ones, and for misaligned rows.
template <class Check>
void for_each_layer(Check check) {
  check(Layer(256, 256, 64));
  check(Layer(150, 520, 72));
  check(Layer(19, 301, 77, 1));
}

/// Times `call(variant, stream)` for each of the named variants, of which the first is the fused one.
template <class Call>
void compare(const Layer& layer, std::initializer_list<const char*> names, Call call) {
  const int variants = static_cast<int>(names.size());
  const std::vector<double> times =
      microseconds(variants, 9, [&](int variant, int /*turn*/, cudaStream_t stream) { call(variant, stream); });
  std::printf("%dx%dx%d\n  %s: %.1f us\n", layer.m, layer.n, layer.k, *names.begin(), times[0]);
  for (int variant = 1; variant < variants; ++variant) {
    std::printf("  %s: %.1f us, and fused takes %.3f of that\n", names.begin()[variant], times[variant],
                times[0] / times[variant]);
  }
}

}  // namespace example

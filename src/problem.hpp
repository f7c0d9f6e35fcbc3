// Calls that have passed their checks. An axis of extent 1 has stride 0 here, whatever the caller gave.
#pragma once

#include <cstdint>

#include <estoc/activation.hpp>
#include <estoc/detail/grouping.hpp>
#include <estoc/detail/matrix.hpp>
#include <estoc/device.hpp>

namespace estoc::detail {

/// What the caller allows a kernel to use and to assume.
struct Allowance {
  int max_threads = 0;
  int max_sms = 0;
  bool batch_invariant = false;
  bool constant_b = false;
  bool tf32 = false;
};

struct GemmProblem {
  Device device;
  std::int64_t batches = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  ScaledMatrix a;  // m x k
  ScaledMatrix b;  // k x n
  Matrix c;        // Absent when beta is 0.
  Matrix bias;     // m x n, with a row stride of 0.
  Matrix d;        // m x n, or m x n / 2 with swiglu.
  double alpha = 1;
  double beta = 0;
  Activation activation = Activation::none;
  Allowance allowance;
  Matrix d_scales;    // Present if D is FP8: an f32 for each `output_block` columns of each row.
  Grouping grouping;  // If present, `batches` is the number of groups.

  [[nodiscard]] bool gated() const { return activation == Activation::swiglu; }
  /// An element of D depends on other columns of the product.
  [[nodiscard]] bool mixes_columns() const { return gated() || d_scales.present(); }

  /// Nothing is to be written. A problem with only k = 0 is not empty.
  [[nodiscard]] bool empty() const { return batches == 0 || m == 0 || n == 0; }

  /// D is the bare product.
  [[nodiscard]] bool plain() const {
    return alpha == 1 && !c.present() && !bias.present() && activation == Activation::none;
  }

  /// Every back end then sums in FP64.
  [[nodiscard]] bool has_f64() const {
    return a.values.type == DType::f64 || b.values.type == DType::f64 || d.type == DType::f64 ||
           (bias.present() && bias.type == DType::f64);
  }
};

struct QuantizeProblem {
  Device device;
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Matrix x;          // Twice as wide as `columns` if `gated`.
  ScaledMatrix out;  // Without scales, it is f32, f16 or bf16, and elements are only rounded.
  float eps = 0;
  bool pow2 = false;
  bool reciprocal = false;
  int max_threads = 0;
  bool gated = false;
  Grouping grouping;  // Along M. With `counts` each batch is a group, and else there is one batch.
  int max_sms = 0;

  [[nodiscard]] bool empty() const { return batches == 0 || rows == 0 || columns == 0; }
};

struct DequantizeProblem {
  Device device;
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  ScaledMatrix x;
  Matrix out;
  int max_threads = 0;
};

}  // namespace estoc::detail

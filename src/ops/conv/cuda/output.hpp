// Where a convolution's results go, whatever the output's strides.
#pragma once

#include <estoc/activation.hpp>
#include <estoc/detail/matrix.hpp>

#include "ops/conv/cuda/sites.hpp"

namespace estoc::detail {

/// In elements, in the output and in C.
struct OutputRow {
  std::int64_t d;
  std::int64_t c;
};

/// The output as a matrix whose rows lie anywhere. They are its pixels or, in a weight gradient, its taps and channels.
/// Its columns are the filters of all the groups.
struct ConvOutput {
  struct Target {
    void* data = nullptr;
    DigitStrides rows;
    std::int64_t column = 0;
  };

  static constexpr int widest_run = 8;

  Numbering rows;
  Target d;
  Target c;
  DType type = DType::f32;
  int run = 1;        // This many columns, from any multiple of it on, are contiguous and aligned: 1, 2 or 8.
  bool down = false;  // Neighbouring rows are closer in memory than neighbouring columns.
  bool plain = true;  // There is nothing to do but round.
  Activation activation = Activation::none;
  Matrix bias;
  double alpha = 1;
  double beta = 0;
  std::int64_t slice_stride = 0;  // If it holds partial sums, from one slice's to the next one's.

  [[nodiscard]] ESTOC_DEVICE OutputRow row_at(const Digits& digits, int slice = 0) const {
    return {d.rows.offset(digits) + slice * slice_stride, c.data == nullptr ? 0 : c.rows.offset(digits)};
  }
};

}  // namespace estoc::detail

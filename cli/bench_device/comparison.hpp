// Whether one element of a result is right, written once for the host and the GPU.
#pragma once

#include <estoc/numeric/activate.hpp>

#include "bench_device/elements.hpp"

namespace estoc::cli {

/// What a comparison found. A position is an element's index in row-major order, through all the batches.
struct Tally {
  struct Example {
    double found = 0;
    double wanted = 0;
  };

  unsigned long long wrong = 0;  // The type that CUDA's atomic operations take.
  unsigned long long first_wrong = ~0ULL;
  unsigned long long last_wrong = 0;
  float worst_share = 0;
  Example example;  // Valid only when a single position was compared.
};

/// An expected value, and the error that a correct kernel may add to it.
struct Estimate {
  double value;
  double slack;
};

/// What each element should be: `activation(alpha * accumulator + addend + bias)`.
struct Expectation {
  OperandMatrix accumulator;
  double alpha = 1;
  Strided addend;  // Null data means none, here and in `bias`.
  Strided bias;
  Activation activation = Activation::none;

  // A sum may be off by `summing * (|sum| + partial_sum_of_norms * row_norms[i] * column_norms[j])`.
  double summing = 0;
  double partial_sum_of_norms = 0;
  const double* row_norms = nullptr;  // Null stands for ones, here and in `column_norms`. Each batch has its own.
  const double* column_norms = nullptr;
  double staging = 0;  // The unit roundoff of the type in which an unfused path stores the activation's input.

  [[nodiscard]] ESTOC_HOST_DEVICE Expectation in_batch(std::int64_t batch) const {
    Expectation one = *this;
    one.accumulator = accumulator.in_batch(batch);
    one.addend = addend.from_batch(batch);
    if (row_norms != nullptr) one.row_norms += batch * accumulator.rows;
    if (column_norms != nullptr) one.column_norms += batch * accumulator.columns;
    return one;
  }

  ESTOC_HOST_DEVICE Estimate operator()(std::int64_t row, std::int64_t column) const {
    const Estimate input = before_activation(row, column);
    if (activation == Activation::none) return input;
    constexpr double steepest = 1.13;  // GELU's largest slope; the others' are less.
    const bool gated = activation == Activation::swiglu;
    const Estimate output{activate(gated ? Activation::silu : activation, input.value), steepest * input.slack};
    if (!gated) return output;
    const Estimate up = before_activation(row, accumulator.columns / 2 + column);
    return {output.value * up.value, output.slack * (fabs(up.value) + up.slack) + fabs(output.value) * up.slack};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE Estimate before_activation(std::int64_t row, std::int64_t column) const {
    const double sum = accumulator(row, column);
    const double added = addend.data == nullptr ? 0 : addend(row, column);
    const double shift = bias.data == nullptr ? 0 : bias(row, column);
    const double norms =
        (row_norms == nullptr ? 1 : row_norms[row]) * (column_norms == nullptr ? 1 : column_norms[column]);
    const double size = fabs(alpha) * (fabs(sum) + partial_sum_of_norms * norms) + fabs(added) + fabs(shift);
    const double value = alpha * sum + added + shift;
    return {value, summing * size + staging * fabs(value)};
  }
};

/// The rounding error of an output type.
struct Rounding {
  double relative = 0;
  double absolute = 0;         // Times the element's scale, if it has one.
  double overflow = HUGE_VAL;  // The least magnitude that rounds to infinity.
  double full_scale = 0;       // In a scaled matrix, the magnitude that some element of each block must have.
};

/// An element may be off by the rounding of its type, plus the slack of what is expected of it.
struct Comparison {
  OperandMatrix actual;
  Expectation expected;
  Rounding rounding;
  std::int64_t only = -1;  // One position to compare, in place of all.

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t begin() const { return only < 0 ? 0 : only; }
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t end() const {
    return only < 0 ? actual.batches * actual.rows * actual.columns : only + 1;
  }

  ESTOC_HOST_DEVICE void judge(std::int64_t position, Tally& tally) const {
    const std::int64_t batch = position / actual.columns / actual.rows;
    const std::int64_t row = position / actual.columns % actual.rows;
    const std::int64_t column = position % actual.columns;
    const OperandMatrix matrix = actual.in_batch(batch);
    const double found = matrix(row, column);
    const Estimate wanted = expected.in_batch(batch)(row, column);
    const float share = starts_overscaled_block(matrix, row, column)
                            ? HUGE_VALF
                            : share_of_bound(found, wanted, matrix.scale(row, column));
    tally.worst_share = fmaxf(tally.worst_share, share);
    if (share <= 1) return;
    tally.example = {found, wanted.value};
    tally.last_wrong = static_cast<unsigned long long>(position);
    if (tally.wrong++ == 0) tally.first_wrong = tally.last_wrong;
  }

  /// The error that rounding does not explain, as a share of the slack: above 1 is wrong. Never NaN.
  [[nodiscard]] ESTOC_HOST_DEVICE float share_of_bound(double found, const Estimate& wanted, double scale) const {
    if (found == wanted.value || (std::isnan(found) && std::isnan(wanted.value))) return 0;
    const double size = fabs(wanted.value);
    const double error = std::isinf(found) && found * wanted.value > 0
                             ? rounding.overflow - size
                             : fabs(found - wanted.value) - rounding.relative * size - rounding.absolute * scale;
    if (error <= 0) return 0;
    const auto share = static_cast<float>(error / wanted.slack);
    return std::isnan(share) ? HUGE_VALF : share;
  }

  /// Whether this is the first element of a scale block in which no element reaches `full_scale`. That block's scale is
  /// too large, and would widen the error bound enough to hide wrong values.
  [[nodiscard]] ESTOC_HOST_DEVICE bool starts_overscaled_block(const OperandMatrix& matrix, std::int64_t row,
                                                               std::int64_t column) const {
    if (matrix.scales.data == nullptr || row % matrix.block_rows != 0 || column % matrix.block_columns != 0) {
      return false;
    }
    for (std::int64_t i = row; i < row + matrix.block_rows && i < matrix.rows; ++i) {
      for (std::int64_t j = column; j < column + matrix.block_columns && j < matrix.columns; ++j) {
        if (fabs(matrix.values(i, j)) == rounding.full_scale) return false;
      }
    }
    return true;
  }
};

}  // namespace estoc::cli

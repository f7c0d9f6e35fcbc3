// The reference for reductions, in FP64, written once for the host and the GPU. Its input holds no NaN.
#pragma once

#include <estoc/reduction.hpp>

#include "bench_device/elements.hpp"

namespace estoc::cli {

/// Some axes of a tensor, through which an index counts in row-major order.
struct Axes {
  static constexpr int most = 8;

  int count = 0;
  std::int64_t extents[most] = {};
  std::int64_t strides[most] = {};
  std::int64_t size = 1;

  void push_back(std::int64_t extent, std::int64_t stride) {
    extents[count] = extent;
    strides[count++] = stride;
    size *= extent;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t offset(std::int64_t index) const {
    std::int64_t sum = 0;
    for (int axis = count - 1; axis > 0; --axis) {
      sum += index % extents[axis] * strides[axis];
      index /= extents[axis];
    }
    return sum + index * strides[0];
  }
};

/// A reduction in two passes. Each output's terms are split among `lanes` partial results, so that even one output
/// keeps a GPU busy. `gather` computes one partial result, and `finish` merges those of one output.
struct Fold {
  struct Part {
    double value;
    double magnitude;  // The sum of the terms' magnitudes.
    std::int64_t index;
  };

  void* data = nullptr;
  DType type = DType::f32;
  Reduction reduction = Reduction::sum;
  Axes kept;
  Axes reduced;
  std::int64_t lanes = 1;  // At most `reduced.size`.
  Part* scratch = nullptr;
  double* results = nullptr;
  double* magnitudes = nullptr;

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t parts() const { return kept.size * lanes; }

  ESTOC_HOST_DEVICE void gather(std::int64_t part) const {
    const std::int64_t start = kept.offset(part % kept.size);
    const std::int64_t lane = part / kept.size;
    Part total = term(start, lane);
    for (std::int64_t index = lane + lanes; index < reduced.size; index += lanes) {
      total = merged(total, term(start, index));
    }
    scratch[part] = total;
  }

  ESTOC_HOST_DEVICE void finish(std::int64_t output) const {
    Part total = scratch[output];
    for (std::int64_t lane = 1; lane < lanes; ++lane) total = merged(total, scratch[lane * kept.size + output]);
    const double divisor = reduction == Reduction::mean ? static_cast<double>(reduced.size) : 1;
    const bool is_index = reduction == Reduction::argmin || reduction == Reduction::argmax;
    results[output] = is_index ? static_cast<double>(total.index) : total.value / divisor;
    magnitudes[output] = total.magnitude / divisor;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE Part term(std::int64_t start, std::int64_t index) const {
    double value = read_element(data, type, start + reduced.offset(index));
    if (reduction == Reduction::absmax) value = fabs(value);
    if (reduction == Reduction::sumsq) value *= value;
    return {value, fabs(value), index};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE Part merged(const Part& first, const Part& second) const {
    if (reduction == Reduction::sum || reduction == Reduction::mean || reduction == Reduction::sumsq) {
      return {first.value + second.value, first.magnitude + second.magnitude, 0};
    }
    if (reduction == Reduction::prod) return {first.value * second.value, first.magnitude * second.magnitude, 0};
    if (first.value == second.value) return first.index < second.index ? first : second;
    const bool seeks_least = reduction == Reduction::min || reduction == Reduction::argmin;
    return (first.value < second.value) == seeks_least ? first : second;
  }
};

}  // namespace estoc::cli

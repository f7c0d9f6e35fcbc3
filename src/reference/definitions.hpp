// What each operation means, element by element. The host's and the device's references are loops around these.
#pragma once

#include <cmath>
#include <cstdint>

#include <estoc/detail/element.hpp>
#include <estoc/numeric/activate.hpp>

#include "problem.hpp"

namespace estoc::detail {

/// The value that an element of a scaled matrix stands for.
ESTOC_HOST_DEVICE double value_of(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row,
                                  std::int64_t column) {
  return load<double>(matrix.values, batch, row, column) * static_cast<double>(matrix.scale(batch, row, column));
}

/// Writes an element of D, given that element of A @ B.
ESTOC_HOST_DEVICE void finish_element(const GemmProblem& problem, std::int64_t batch, std::int64_t row,
                                      std::int64_t column, double product) {
  double value = problem.alpha * product;
  if (problem.c.present()) value += problem.beta * load<double>(problem.c, batch, row, column);
  if (problem.bias.present()) value += load<double>(problem.bias, batch, row, column);
  store(problem.d, batch, row, column, activate(problem.activation, value));
}

/// The larger of two magnitudes, or NaN if either is.
ESTOC_HOST_DEVICE float larger_magnitude(float first, float second) {
  return first > second || std::isnan(first) ? first : second;
}

/// The scale of a block of `Narrow` elements whose largest magnitude is `amax`.
template <class Narrow>
ESTOC_HOST_DEVICE float scale_for(const QuantizeProblem& problem, float amax) {
  const float scale = larger_magnitude(amax, problem.eps) / static_cast<float>(Limits<Narrow>::max());
  // Dividing a NaN keeps its payload on a CPU, and gives this one on a GPU.
  if (std::isnan(scale)) return __builtin_bit_cast(float, 0x7fffffff);
  if (!problem.pow2 || !std::isfinite(scale)) return scale;
  int exponent = 0;
  return std::frexp(scale, &exponent) == 0.5F ? scale : std::ldexp(1.0F, exponent);
}

template <class Narrow>
ESTOC_HOST_DEVICE Narrow quantize_element(const QuantizeProblem& problem, float value, float scale) {
  const float ratio = problem.reciprocal ? value * (1.0F / scale) : value / scale;
  // The sign of a NaN that arithmetic makes differs between CPUs and GPUs.
  return std::isnan(ratio) ? Narrow::from_bits(0x7f) : Narrow(ratio);
}

/// The indices of an axis of `extent` elements that one scale block covers.
struct BlockRange {
  std::int64_t begin;
  std::int64_t end;

  ESTOC_HOST_DEVICE BlockRange(const Blocking& blocking, std::int64_t block, std::int64_t extent)
      : begin(block == 0 ? 0 : block * blocking.block - blocking.origin),
        end(block + 1 == blocking.count(extent) ? extent : (block + 1) * blocking.block - blocking.origin) {}
};

}  // namespace estoc::detail

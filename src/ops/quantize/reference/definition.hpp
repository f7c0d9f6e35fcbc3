// What quantising means, element by element. The references are loops around these, and the tuned kernels share them.
#pragma once

#include <cmath>
#include <cstdint>

#include <estoc/detail/element.hpp>
#include <estoc/numeric/activate.hpp>

#include "core/group_parts.hpp"
#include "ops/quantize/problem.hpp"

namespace estoc::detail {

/// The value that becomes an element of `problem.out`.
ESTOC_HOST_DEVICE float value_to_quantize(const QuantizeProblem& problem, std::int64_t batch, std::int64_t row,
                                          std::int64_t column) {
  const auto value = load<float>(problem.x, batch, row, problem.interleaved ? 2 * column : column);
  if (!problem.gated) return value;
  const std::int64_t up = problem.interleaved ? 2 * column + 1 : problem.columns + column;
  return activate(problem.gate, value, load<float>(problem.x, batch, row, up));
}

/// The larger of two magnitudes, or NaN if either is.
ESTOC_HOST_DEVICE float larger_magnitude(float first, float second) {
  return first > second || std::isnan(first) ? first : second;
}

/// Dividing a NaN keeps its payload on a CPU, and gives this one on a GPU.
ESTOC_HOST_DEVICE float canonical_nan() { return __builtin_bit_cast(float, 0x7fffffff); }

/// A block's scale as the options round it.
ESTOC_HOST_DEVICE float settled_scale(const QuantizeProblem& problem, float scale) {
  if (std::isnan(scale)) return canonical_nan();
  // The floor on eps keeps the scale normal, so any bit of its mantissa can carry into the exponent.
  const std::uint32_t mantissa = problem.pow2 ? 0x7fffff : 0;
  return __builtin_bit_cast(float, (__builtin_bit_cast(std::uint32_t, scale) + mantissa) & ~mantissa);
}

/// The scale of a block of FP8 whose largest magnitude is `amax`.
ESTOC_HOST_DEVICE float scale_of(const QuantizeProblem& problem, float amax) {
  constexpr auto largest_e4m3 = static_cast<float>(Limits<e4m3>::max());
  constexpr auto largest_e5m2 = static_cast<float>(Limits<e5m2>::max());
  const float largest = problem.out.values.type == DType::e4m3 ? largest_e4m3 : largest_e5m2;
  return settled_scale(problem, larger_magnitude(amax, problem.eps) / largest);
}

/// e8m0 is the exponent field of an f32, so an infinite scale becomes its NaN.
ESTOC_HOST_DEVICE void store_scale(const Matrix& scales, std::int64_t batch, std::int64_t row, std::int64_t column,
                                   float scale) {
  if (scales.type == DType::e8m0) {
    scales.at<std::uint8_t>(batch, row, column) =
        static_cast<std::uint8_t>(__builtin_bit_cast(std::uint32_t, scale) >> 23);
  } else {
    scales.at<float>(batch, row, column) = scale;
  }
}

ESTOC_HOST_DEVICE float ratio_of(const QuantizeProblem& problem, float value, float scale) {
  return problem.reciprocal ? value * (1.0F / scale) : value / scale;
}

template <class Narrow>
ESTOC_HOST_DEVICE Narrow quantize_element(const QuantizeProblem& problem, float value, float scale) {
  const float ratio = ratio_of(problem, value, scale);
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

// A convolution as a product of matrices, none of which is ever written out. Forward, the rows are y's pixels and the
// sum runs over a filter's terms. A weight gradient has those the other way round. The columns are a group's filters.
#pragma once

#include <optional>

#include <estoc/tile/block_swizzle.hpp>

#include "ops/conv/cuda/output.hpp"
#include "ops/conv/problem.hpp"

namespace estoc::detail {

/// One index of a matrix, as the four axes of a tensor that it runs through.
struct IndexAxes {
  std::int64_t extents[Digits::count];
  DigitStrides strides;

  /// Over y's pixels, and over a filter's terms, with the strides that `tensor` has along those axes.
  static IndexAxes pixels(const ConvProblem& problem, const ConvTensor& tensor);
  static IndexAxes terms(const ConvProblem& problem, const ConvTensor& tensor);

  [[nodiscard]] std::int64_t count() const { return extents[0] * extents[1] * extents[2] * extents[3]; }
  [[nodiscard]] Numbering numbering() const {
    return {{divisor_of(extents[1]), divisor_of(extents[2]), divisor_of(extents[3])}};
  }
  /// The distance between neighbours, if it is always the same.
  [[nodiscard]] std::optional<std::int64_t> uniform_stride() const;
  /// That between the first two.
  [[nodiscard]] std::int64_t least_stride() const;
  /// Whether each other index lies a multiple of `step` elements from the first, or from that of its run of `run`.
  [[nodiscard]] bool steps_by(std::int64_t step, std::int64_t run = 1) const;
};

/// Of a forward pass or a weight gradient.
IndexAxes output_rows(const ConvProblem& problem, const ConvTensor& tensor);
ConvOutput output_of(const ConvProblem& problem);

Window window_of(const ConvAxis& axis);

inline bool is_aligned(const void* address, std::int64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % static_cast<std::uintptr_t>(bytes) == 0;
}

/// Whether a problem might as well lack this axis.
inline bool is_trivial(const ConvAxis& axis) {
  return axis.input == 1 && axis.filter == 1 && axis.output == 1 && axis.padding == 0;
}

}  // namespace estoc::detail

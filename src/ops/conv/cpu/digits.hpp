// The digits that step through a convolution's tensors, from which each path makes its matrices.
#pragma once

#include "ops/conv/cpu/implicit_matrix.hpp"

namespace estoc::detail::cpu {

/// Those of x, w or y. The output's also step through c and the bias.
class TensorDigits {
 public:
  TensorDigits(const ConvProblem& problem, ConvTensor ConvProblem::*role) : tensor_(problem.*role) {
    if (&(problem.*role) == &problem.output()) {
      c_ = problem.c;
      bias_ = {.group = problem.filters * problem.bias.column_stride, .channel = problem.bias.column_stride};
    }
    if (role != &ConvProblem::x) return;
    for (int index = 0; index < conv_axes; ++index) {
      const ConvAxis& axis = problem.axes[index];
      padded_[index] = axis.padding > 0 || axis.reach(axis.output) - axis.padding > axis.input;
      if (padded_[index]) bounds_[index] = axis.input;
      shift(space(index, 1), -axis.padding);
    }
  }

  [[nodiscard]] Digit outer(std::int64_t extent) const { return along(&ConvTensor::outer, extent); }
  [[nodiscard]] Digit group(std::int64_t extent) const { return along(&ConvTensor::group, extent); }
  [[nodiscard]] Digit channel(std::int64_t extent) const {
    Digit digit = along(&ConvTensor::channel, extent);
    digit.step.at.back() = position_size_ > 1 ? 1 : 0;
    return digit;
  }

  /// Each step passes so many `positions`.
  [[nodiscard]] Digit space(int axis, std::int64_t extent, std::int64_t positions = 1) const {
    Place step{tensor_.space[axis], c_.space[axis]};
    if (padded_[axis]) step.at[axis] = axis + 1 == conv_axes ? position_size_ : 1;
    return {extent, Place{}.moved(step, positions)};
  }

  /// Measures the last axis of x in channels, so that one run can cross its taps although it has padding.
  void join_channels_to_last_axis(std::int64_t channels) {
    if (!padded_.back()) return;
    position_size_ = channels;
    origin_.at.back() *= channels;
    bounds_.back() *= channels;
  }

  /// Moves the start of every later matrix.
  void shift(const Digit& digit, std::int64_t steps) { origin_ = origin_.moved(digit.step, steps); }

  /// The groups are its batches.
  [[nodiscard]] ImplicitMatrix matrix(const Numbering& rows, const Numbering& columns) const {
    return {tensor_.data, tensor_.type, rows, columns, origin_, group(1).step, bounds_};
  }

 private:
  [[nodiscard]] Digit along(std::int64_t ConvTensor::*stride, std::int64_t extent) const {
    return {extent, {tensor_.*stride, c_.*stride, bias_.*stride}};
  }

  ConvTensor tensor_;
  ConvTensor c_;
  ConvTensor bias_;
  Place origin_{};
  std::int64_t position_size_ = 1;
  std::array<bool, conv_axes> padded_{};
  std::array<std::int64_t, conv_axes> bounds_{1, 1, 1};
};

}  // namespace estoc::detail::cpu

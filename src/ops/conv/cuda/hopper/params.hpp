// What the host and a Hopper convolution kernel agree on, beyond what they do for a GEMM.
#pragma once

#include <estoc/kernel/gemm/hopper/config.hpp>

#include "ops/conv/cuda/output.hpp"

namespace estoc::detail {

/// The kernels for weight gradients are those with both operands MN-major.
ESTOC_HOST_DEVICE constexpr bool is_for_weight_gradients(const HopperGemmConfig& config) {
  return config.a_major == arch::Major::mn && config.b_major == arch::Major::mn;
}

/// A chunk is the 128 bytes of a pixel's channels that one box holds.
struct Im2colParams {
  arch::TensorMap x;  // In im2col mode.
  /// Forward, w as (channel, filter, tap, group), or with the first two swapped if it is MN-major. Its taps count units
  /// of 16 bytes, so they may lie in any order. For a weight gradient, dy as (filter, pixel, 1, group).
  arch::TensorMap other;
  int rank = 0;  // Of `x`.
  Window windows[3];
  Numbering pixels;
  Numbering chunks;  // As (tap along three axes, chunk).
  int first_tap = 0;
  int tap_steps[3] = {};
  int group_channels = 0;  // From one group's to the next one's, in x.
  bool batch_is_tap =
      false;              // For a weight gradient whose taps are not whole chunks, and so are matrices of their own.
  bool scatters = false;  // The output's rows are not evenly spaced, so `output` stands for the GEMM's epilogue.
  ConvOutput output;
};

struct HopperConvParams : HopperGemmParams {
  Im2colParams conv;
};

/// Their `launch` takes an `Im2colParams` in the place of a functor.
std::span<const HopperInstance> hopper_conv_16bit();
std::span<const HopperInstance> hopper_conv_others();

}  // namespace estoc::detail

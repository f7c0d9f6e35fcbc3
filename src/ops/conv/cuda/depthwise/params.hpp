// What the host and the depthwise kernels agree on.
//
// Each output of a depthwise filter reads one channel, so there is no matrix product in it, and the FP32 units do the
// work. A thread has two neighbouring channels and a strip of outputs along a row. It loads the strip's inputs once for
// several taps of a filter's row, and neighbouring threads' rows meet in L1.
#pragma once

#include "ops/conv/cuda/output.hpp"

namespace estoc::detail {

inline constexpr int depthwise_threads = 256;
inline constexpr int strip_outputs = 8;
/// Neighbouring threads have so many neighbouring pairs of channels, and then the next row.
inline constexpr int pairs_together = 16;

/// Its channels are contiguous, and its strides count bytes.
struct PairTensor {
  const std::byte* data = nullptr;
  DigitStrides strides;
};

struct DepthwiseParams {
  PairTensor x;
  PairTensor other;  // w, whose first stride is 0, or dy.
  DType type = DType::f32;
  Window windows[3];
  int channels = 0;
  Numbering strips;  // As (image, depth, strip, row).
  int strip_count = 0;
  /// Forward, as (image and depth, strip, run of pairs, row). For a weight gradient, as (slice, run of pairs, row of
  /// the filter through all its depths, run of taps).
  Numbering tasks;
  int task_count = 0;
  int slice_strips = 0;
  int band_rows = 0;  // For the sliding kernels, whose strips are (image, 0, band, strip) and whose tasks end with a
                      // run of 32 channels.
  ConvOutput output;
};

/// The runs of taps that share their inputs. A run of one serves any stride and dilation, and the others no dilation.
struct TapRun {
  int taps;
  int stride;
};

inline constexpr TapRun tap_runs[] = {{1, 0}, {3, 1}, {7, 1}, {3, 2}};

/// `run` is an index of `tap_runs`.
void (*depthwise_kernel(bool of_weights, int run))(DepthwiseParams);

inline constexpr int sliding_threads = 128;
/// The maps of most image models are a multiple of 7 wide.
inline constexpr int sliding_outputs = 7;

/// `type` is f16 or bf16, and `taps` is 3, 5 or 7. The forward one writes `type`, and takes no C and no activation.
void (*sliding_kernel(DType type, bool of_weights, int taps))(DepthwiseParams);

}  // namespace estoc::detail

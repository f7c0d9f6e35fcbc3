// The small kernels that come before and after a convolution's own. `shape` gives their grid, which may be of any size,
// the stream and PDL.
#pragma once

#include "ops/conv/cuda/output.hpp"
#include "ops/gemm/cuda/add_slices.hpp"

namespace estoc::detail {

inline constexpr int conv_step_threads = KLanes::threads;

/// A copy of a tensor whose channels are contiguous, and padded with zeros to whole vectors of 16 bytes in each group.
struct ChannelCopy {
  /// If the channels lie far apart, neighbouring threads take so many neighbouring sites, and then the next vector.
  static constexpr int sites_together = 16;

  const void* from = nullptr;
  void* to = nullptr;
  int element_bytes = 0;
  Numbering sites;
  int site_count = 0;
  DigitStrides from_strides;  // In elements.
  DigitStrides to_strides;    // In vectors.
  std::int64_t group_stride = 0;
  std::int64_t channel_stride = 0;
  int channels = 0;
  FastDivisor<std::uint32_t> group_vectors;
  FastDivisor<std::uint64_t> site_vectors;
  int site_shift = 0;  // The logarithm of `sites_together`, or 0.
  std::int64_t items = 0;
};

void copy_channels(const ChannelCopy& copy, Launch shape);

/// The partial sums are [slice][row][column].
struct ConvSums : Slices {
  FastDivisor<std::uint32_t> columns;
  ConvOutput output;
};

void add_conv_slices(const ConvSums& sums, Launch shape);

/// An output whose sums have no terms, in runs of `ConvOutput::widest_run` if it has such, or else of 1.
struct EmptySums {
  std::int64_t runs = 0;
  FastDivisor<std::uint64_t> row_runs;
  int each = 1;  // A thread stores so many runs of a row, `row_runs` apart, so that it finds the row once.
  ConvOutput output;
};

void store_empty_sums(const EmptySums& sums, Launch shape);

}  // namespace estoc::detail

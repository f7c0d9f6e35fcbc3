// Single rows of a convolution's result, in FP64 on the host. Nothing is shared with the library. A row is all the
// channels of one pixel, or of one tap of one filter.
#pragma once

#include "bench/conv_shape.hpp"
#include "bench/host_rows.hpp"
#include "bench/row_verifier.hpp"

namespace estoc::cli {

/// Any number of threads may ask for rows.
class ConvReference {
 public:
  /// Copies the pass's two operands to the host.
  ConvReference(BenchDevice& device, const ConvShape& shape, const View& first, const View& second);

  [[nodiscard]] ExpectedRow operator()(std::int64_t row) const;

 private:
  class Sums;

  /// The pixel of x that a pixel of y reads through a tap, or -1 in the padding.
  [[nodiscard]] std::int64_t source(std::int64_t output, std::int64_t tap) const;
  /// The pixel of y that reads a pixel of x through a tap, or -1 if none does.
  [[nodiscard]] std::int64_t reader(std::int64_t input, std::int64_t tap) const;
  /// The first of the channels of x that a filter reads.
  [[nodiscard]] std::int64_t first_channel(std::int64_t filter) const;

  [[nodiscard]] Sums of_y(std::int64_t output) const;
  [[nodiscard]] Sums of_dx(std::int64_t input) const;
  [[nodiscard]] Sums of_dw(std::int64_t filter, std::int64_t tap) const;

  ConvShape shape_;
  Dims y_;
  std::int64_t taps_;
  std::int64_t group_channels_;
  HostRows first_;
  HostRows second_;
  double summing_;
};

}  // namespace estoc::cli

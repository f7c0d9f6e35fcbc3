#include "bench/conv_reference.hpp"

#include <cmath>

#include "bench_device/verifier.hpp"

namespace estoc::cli {
namespace {

/// The most terms that an element of the result can have.
std::int64_t depth_of(const ConvShape& shape) {
  const std::int64_t weights = elements_in(shape.w());
  if (shape.pass == ConvPass::wgrad) return elements_in(shape.y()) / shape.filters;
  return weights / (shape.pass == ConvPass::fprop ? shape.filters : shape.channels());
}

/// A pass is a product of that depth, so it may err as a GEMM does.
double error_of_pass(const BenchDevice& device, const ConvShape& shape, const View& operand) {
  const View like(operand.data(), operand.dtype(), {1, depth_of(shape)}, operand.device());
  return summing_error(device, like, like, Inputs::independent_with_mean_zero, shape.type.math, 0);
}

/// Takes a pixel of an array of `from` to one of the same image in an array of `to`, or to -1 outside it. `step` takes
/// an index and the tap's along one axis.
template <class Step>
std::int64_t moved_pixel(std::int64_t pixel, std::int64_t tap, std::int64_t side, const Dims& from, const Dims& to,
                         const Step& step) {
  std::int64_t moved = 0;
  std::int64_t pitch = 1;
  for (int axis = from.size() - 2; axis > 0; --axis) {
    const std::int64_t index = step(pixel % from[axis], tap % side);
    if (index < 0 || index >= to[axis]) return -1;
    moved += index * pitch;
    pitch *= to[axis];
    pixel /= from[axis];
    tap /= side;
  }
  return moved + pixel * pitch;
}

}  // namespace

/// A row's sums, and those of their terms' squares. With random signs, a partial sum is about the root of the latter.
class ConvReference::Sums {
 public:
  explicit Sums(std::int64_t columns) : values_(static_cast<std::size_t>(columns)), squares_(values_) {}

  void add(std::int64_t column, double term) {
    values_[column] += term;
    squares_[column] += term * term;
  }

  void add_multiple(std::int64_t first_column, double factor, std::span<const double> values) {
    for (const double value : values) add(first_column++, factor * value);
  }

  [[nodiscard]] ExpectedRow expected(double summing) const {
    ExpectedRow row{values_, squares_, summing};
    for (double& slack : row.slack) slack = summing * std::sqrt(slack);
    return row;
  }

 private:
  std::vector<double> values_;
  std::vector<double> squares_;
};

ConvReference::ConvReference(BenchDevice& device, const ConvShape& shape, const View& first, const View& second)
    : shape_(shape),
      y_(shape.y()),
      taps_(elements_in(shape.w()) / shape.filters / (shape.channels() / shape.groups)),
      group_channels_(shape.channels() / shape.groups),
      first_(device, first),
      second_(device, second),
      summing_(error_of_pass(device, shape, first)) {}

ExpectedRow ConvReference::operator()(std::int64_t row) const {
  if (shape_.pass == ConvPass::wgrad) return of_dw(row / taps_, row % taps_).expected(summing_);
  return (shape_.pass == ConvPass::fprop ? of_y(row) : of_dx(row)).expected(summing_);
}

std::int64_t ConvReference::source(std::int64_t output, std::int64_t tap) const {
  return moved_pixel(output, tap, shape_.side, y_, shape_.x, [&](std::int64_t index, std::int64_t offset) {
    return index * shape_.stride - shape_.padding() + offset;
  });
}

std::int64_t ConvReference::reader(std::int64_t input, std::int64_t tap) const {
  return moved_pixel(input, tap, shape_.side, shape_.x, y_, [&](std::int64_t index, std::int64_t offset) {
    const std::int64_t start = index + shape_.padding() - offset;
    return start % shape_.stride == 0 ? start / shape_.stride : -1;
  });
}

std::int64_t ConvReference::first_channel(std::int64_t filter) const {
  return filter / (shape_.filters / shape_.groups) * group_channels_;
}

ConvReference::Sums ConvReference::of_y(std::int64_t output) const {
  Sums sums(shape_.filters);
  std::vector<double> w(static_cast<std::size_t>(group_channels_));
  for (std::int64_t tap = 0; tap < taps_; ++tap) {
    const std::int64_t input = source(output, tap);
    if (input < 0) continue;
    const std::vector<double> x = first_[input];
    for (std::int64_t filter = 0; filter < shape_.filters; ++filter) {
      second_.read(filter * taps_ + tap, 0, w);
      std::int64_t channel = first_channel(filter);
      for (const double weight : w) sums.add(filter, x[channel++] * weight);
    }
  }
  return sums;
}

ConvReference::Sums ConvReference::of_dx(std::int64_t input) const {
  Sums sums(shape_.channels());
  std::vector<double> w(static_cast<std::size_t>(group_channels_));
  for (std::int64_t tap = 0; tap < taps_; ++tap) {
    const std::int64_t output = reader(input, tap);
    if (output < 0) continue;
    const std::vector<double> dy = first_[output];
    for (std::int64_t filter = 0; filter < shape_.filters; ++filter) {
      second_.read(filter * taps_ + tap, 0, w);
      sums.add_multiple(first_channel(filter), dy[filter], w);
    }
  }
  return sums;
}

ConvReference::Sums ConvReference::of_dw(std::int64_t filter, std::int64_t tap) const {
  Sums sums(group_channels_);
  std::vector<double> x(static_cast<std::size_t>(group_channels_));
  const std::int64_t outputs = elements_in(y_) / shape_.filters;
  const std::int64_t channel = first_channel(filter);
  for (std::int64_t output = 0; output < outputs; ++output) {
    const std::int64_t input = source(output, tap);
    if (input < 0) continue;
    double dy = 0;
    first_.read(output, filter, {&dy, 1});
    second_.read(input, channel, x);
    sums.add_multiple(0, dy, x);
  }
  return sums;
}

}  // namespace estoc::cli

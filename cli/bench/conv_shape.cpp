#include "bench/conv_shape.hpp"

#include <algorithm>

#include "text.hpp"

namespace estoc::cli {
namespace {

/// In floating point, since the product of a name's extents may overflow any integer.
double volume_of(const Dims& extents) {
  double volume = 1;
  for (const std::int64_t extent : extents) volume *= static_cast<double>(extent);
  return volume;
}

}  // namespace

Dims ConvShape::w() const {
  Dims extents{filters};
  for (int axis = 0; axis < axes(); ++axis) extents.push_back(side);
  extents.push_back(channels() / groups);
  return extents;
}

Dims ConvShape::y() const {
  Dims extents{x[0]};
  for (int axis = 1; axis <= axes(); ++axis) extents.push_back((x[axis] + 2 * padding() - side) / stride + 1);
  extents.push_back(filters);
  return extents;
}

Load ConvShape::load() const {
  // A stride that is longer than the filter skips part of x, but an input gradient still writes all of it.
  Dims touched = x;
  for (int axis = 1; axis <= axes() && pass != ConvPass::dgrad; ++axis) {
    touched[axis] = std::min(x[axis], y()[axis] * side);
  }
  const double bytes =
      (volume_of(touched) + volume_of(w())) * size_of(type.type) + volume_of(y()) * size_of(result_type());
  return {.operations = 2 * volume_of(y()) * volume_of(w()) / static_cast<double>(filters), .bytes = bytes};
}

std::string ConvShape::objection() const {
  constexpr std::int64_t largest = 1 << 24;
  const auto [least, most] = std::minmax({std::ranges::min(x), std::ranges::max(x), filters, side, stride, groups});
  if (least < 1 || most > largest) return text("each of its numbers must be from 1 to {}", largest);
  if (channels() % groups != 0 || filters % groups != 0) return "G must divide both C and K";
  constexpr double most_elements = 0x1p36;
  if (std::max({volume_of(x), volume_of(w()), volume_of(y())}) > most_elements) {
    return "each of x, w and y must have at most 2^36 elements";
  }
  if (size_of(type.type) == 1 && (type.type != DType::e4m3 || pass != ConvPass::fprop)) {
    return text("its type is {}, and must be f64, f32, tf32, f16 or bf16, or e4m3 for fprop", type.name());
  }
  return "";
}

}  // namespace estoc::cli

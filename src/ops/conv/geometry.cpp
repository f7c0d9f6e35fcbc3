#include "ops/conv/geometry.hpp"

#include "core/message.hpp"

namespace estoc::detail {
namespace {

/// Small enough that no product of two of them, or of one and a filter's extent, overflows.
constexpr std::int64_t largest_step = INT32_MAX;
constexpr std::int64_t longest_axis = std::int64_t{1} << 61;

/// An option with a value for each spatial axis.
struct PerAxis {
  std::string_view name;
  const Dims& values;

  [[nodiscard]] std::int64_t along(std::string_view call, int axis, int axes, std::int64_t usual,
                                   std::int64_t least) const {
    if (values.size() == 0) return usual;
    if (values.size() != 1 && values.size() != axes) {
      fail(call, ": ", name, " has ", values.size(), " values, but it must have one",
           axes > 1 ? message(", or one for each of the ", axes, " spatial axes") : "");
    }
    const std::int64_t value = values[values.size() == 1 ? 0 : axis];
    if (value < least || value > largest_step) {
      fail(call, ": ", name, " is ", value, ", but it must be from ", least, " to ", largest_step);
    }
    return value;
  }
};

void check_ranks(std::string_view call, const ConvGeometry::Shape& x, const ConvGeometry::Shape& w) {
  const int rank = x.extents.size();
  if (rank < 3 || rank > conv_axes + 2) {
    fail(call, ": ", x.name, " is ", x.extents, ", but it must be [N, ...space, C] with 1 to 3 spatial axes");
  }
  if (w.extents.size() != rank) {
    fail(call, ": ", w.name, " is ", w.extents, ", but it must be [K, ...filter, C / groups], with ", rank, " axes as ",
         x.name, " has");
  }
  for (const ConvGeometry::Shape* shape : {&x, &w}) {
    for (const std::int64_t extent : shape->extents) {
      if (extent >= 0 && extent <= longest_axis) continue;
      fail(call, ": ", shape->name, " is ", shape->extents, ", but its extents must be from 0 to 2^61");
    }
  }
}

void check_groups(std::string_view call, const ConvGeometry::Shape& x, const ConvGeometry::Shape& w,
                  std::int64_t groups) {
  if (groups < 1) fail(call, ": groups is ", groups, ", but it must be at least 1");
  const int last = x.extents.size() - 1;
  const std::int64_t channels = x.extents[last];
  if (channels % groups != 0) {
    fail(call, ": groups is ", groups, ", but it must divide the ", channels, " channels of ", x.name, ", which is ",
         x.extents);
  }
  if (w.extents[0] % groups != 0) {
    fail(call, ": groups is ", groups, ", but it must divide the ", w.extents[0], " filters of ", w.name, ", which is ",
         w.extents);
  }
  if (w.extents[last] != channels / groups) {
    fail(call, ": ", w.name, " is ", w.extents, ", but its last axis must be ", channels / groups, ": ", x.name, " is ",
         x.extents, ", with its channels last, and groups is ", groups);
  }
}

}  // namespace

ConvGeometry::ConvGeometry(std::string_view call, const Shape& x, const Shape& w, const ConvOptions& options) {
  check_ranks(call, x, w);
  check_groups(call, x, w, options.groups);
  const int count = x.extents.size() - 2;
  y.push_back(x.extents[0]);
  for (int index = 0; index < count; ++index) {
    ConvAxis& axis = axes.at(static_cast<std::size_t>(conv_axes - count) + index);
    axis = {.input = x.extents[index + 1],
            .filter = w.extents[index + 1],
            .stride = PerAxis{"stride", options.stride}.along(call, index, count, 1, 1),
            .dilation = PerAxis{"dilation", options.dilation}.along(call, index, count, 1, 1),
            .padding = PerAxis{"padding", options.padding}.along(call, index, count, 0, -largest_step)};
    const std::int64_t high =
        PerAxis{"padding_high", options.padding_high}.along(call, index, count, axis.padding, -largest_step);
    if (axis.filter < 1 || axis.filter > largest_step) {
      fail(call, ": ", w.name, " is ", w.extents, ", but a filter's extents must be from 1 to ", largest_step);
    }
    const std::int64_t padded = axis.input + axis.padding + high;
    if (axis.reach(1) > padded) {
      fail(call, ": ", w.name, " is ", w.extents, ", and with dilation ", axis.dilation, " it spans ", axis.reach(1),
           " along spatial axis ", index, ", but ", x.name, " is ", x.extents, ", which with padding (", axis.padding,
           ", ", high, ") has only ", padded);
    }
    axis.output = (padded - axis.reach(1)) / axis.stride + 1;
    if (axis.filter == 1) axis.dilation = 1;
    y.push_back(axis.output);
  }
  y.push_back(w.extents[0]);
}

}  // namespace estoc::detail

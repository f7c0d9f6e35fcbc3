#include "ops/reduce/axes.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <span>
#include <utility>

namespace estoc::detail {
namespace {

/// What orders the axes that x does not tell apart.
std::int64_t second_stride(const OutputPlace& stride) { return stride.out; }
std::int64_t second_stride(const TermPlace& stride) { return stride.index; }

template <class Place>
Place times(const Place& stride, std::int64_t steps) {
  Place product;
  product.advance(stride, steps);
  return product;
}

template <class Place>
AxisList<Place> arranged(const AxisList<Place>& given) {
  using Axis = typename AxisList<Place>::Axis;
  AxisList<Place> sorted;
  const auto order = [](const Axis& axis) {
    return std::pair{axis.stride.x == 0 ? INT64_MAX : axis.stride.x, std::abs(second_stride(axis.stride))};
  };
  for (Axis axis : std::span(given.axes, given.rank)) {
    if (axis.extent == 1) continue;
    if ((axis.stride.x != 0 ? axis.stride.x : second_stride(axis.stride)) < 0) {
      sorted.origin.advance(axis.stride, axis.extent - 1);
      axis.stride = times(axis.stride, -1);
    }
    int place = sorted.rank++;
    for (; place > 0 && order(axis) < order(sorted[place - 1]); --place) sorted.axes[place] = sorted[place - 1];
    sorted.axes[place] = axis;
  }

  AxisList<Place> merged{.origin = sorted.origin};
  for (const Axis& axis : std::span(sorted.axes, sorted.rank)) {
    merged.count *= axis.extent;
    Axis& inner = merged.axes[std::max(merged.rank - 1, 0)];
    if (merged.rank > 0 && axis.stride == times(inner.stride, inner.extent)) {
      inner.extent *= axis.extent;
    } else {
      merged.axes[merged.rank++] = axis;
    }
  }
  return merged;
}

template <class Place>
bool has_empty_axis(const AxisList<Place>& list) {
  return std::ranges::any_of(list.axes, [](const auto& axis) { return axis.extent == 0; });
}

template <class Place>
constexpr AxisList<Place> nothing{.axes = {{.extent = 0}}, .rank = 1, .count = 0};

}  // namespace

void arrange_axes(ReduceProblem& problem) {
  if (has_empty_axis(problem.kept)) {
    problem.kept = nothing<OutputPlace>;
  } else if (has_empty_axis(problem.reduced)) {
    for (auto& axis : problem.kept.axes) axis.stride.x = 0;
    problem.kept = arranged(problem.kept);
    problem.reduced = nothing<TermPlace>;
    problem.x = nullptr;
  } else {
    problem.kept = arranged(problem.kept);
    problem.reduced = arranged(problem.reduced);
    const std::int64_t lowest = std::exchange(problem.kept.origin.x, 0) + std::exchange(problem.reduced.origin.x, 0);
    problem.x = static_cast<const std::byte*>(problem.x) + lowest * size_of(problem.x_type);
  }
}

}  // namespace estoc::detail

// How a reduction is cut into patches. That depends on the problem alone, and fixes the order of every addition.
#pragma once

#include <cstdint>

#include <estoc/numeric/arithmetic.hpp>

#include "ops/reduce/cpu/routines.hpp"
#include "ops/reduce/problem.hpp"

namespace estoc::detail::cpu {

/// A list of axes, one of which is walked in strips of several elements.
template <class Place>
class Strips {
 public:
  struct Strip {
    Place start;
    std::int64_t length;
  };

  Strips() = default;

  Strips(const AxisList<Place>& list, int axis, std::int64_t longest)
      : starts_(list), axis_(list[axis]), longest_(min(longest, axis_.extent)) {
    auto& cut = starts_.axes[axis];
    cut = {.extent = along_ = ceil_div(axis_.extent, longest_)};
    cut.stride.advance(axis_.stride, longest_);
    starts_.count = list.count / axis_.extent * along_;
    for (int inner = 0; inner < axis; ++inner) period_ *= list[inner].extent;
  }

  [[nodiscard]] std::int64_t count() const { return starts_.count; }
  [[nodiscard]] std::int64_t longest() const { return longest_; }
  /// From one element of a strip to the next.
  [[nodiscard]] const Place& stride() const { return axis_.stride; }

  Strip operator[](std::int64_t number) const {
    return {starts_.place_of(number), min(longest_, axis_.extent - number / period_ % along_ * longest_)};
  }

 private:
  AxisList<Place> starts_;
  typename AxisList<Place>::Axis axis_;
  std::int64_t longest_ = 1;
  std::int64_t along_ = 1;   // Strips along the axis.
  std::int64_t period_ = 1;  // Strips between one step along the axis and the next.
};

using OutputStrip = Strips<OutputPlace>::Strip;

/// A patch is a strip of terms of each of a strip of outputs.
struct Patches {
  /// The problem must have outputs and terms.
  explicit Patches(const ReduceProblem& problem);

  Strips<OutputPlace> outputs;
  Strips<TermPlace> terms;
  bool along_terms = false;
  bool widened = false;  // Patches are copied before they are folded.
  std::int64_t lookahead = 0;
  /// Lines of a few outputs that follow one another in memory are folded up to this many abreast, to fill the vectors.
  std::int64_t lines_abreast = 1;
};

}  // namespace estoc::detail::cpu

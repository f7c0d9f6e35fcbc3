#include "ops/conv/phases.hpp"

#include <numeric>
#include <vector>

namespace estoc::detail {
namespace {

/// Along one axis.
struct Phase {
  ConvAxis axis;
  std::int64_t first_pixel = 0;
  std::int64_t first_tap = 0;
  std::int64_t tap_step = 0;
};

std::vector<Phase> phases_along(const ConvAxis& forward) {
  const std::int64_t common = std::gcd(forward.stride, forward.dilation);
  const std::int64_t period = forward.stride / common;  // Taps this far apart reach the same phase.
  std::vector<Phase> phases;
  for (std::int64_t first = 0; first < min(forward.stride, forward.input); ++first) {
    phases.push_back(
        {{.input = forward.output, .filter = 0, .output = ceil_div(forward.input - first, forward.stride)}, first});
  }
  for (std::int64_t last_tap = max(forward.filter - period, 0); last_tap < forward.filter; ++last_tap) {
    const std::int64_t reached = last_tap * forward.dilation - forward.padding;  // From dy's first pixel.
    const std::int64_t first = (reached % forward.stride + forward.stride) % forward.stride;
    if (first >= forward.input) continue;
    Phase& phase = phases[static_cast<std::size_t>(first)];
    phase.axis.filter = last_tap / period + 1;
    phase.axis.dilation = phase.axis.filter > 1 ? forward.dilation / common : 1;
    phase.axis.padding = (reached - first) / forward.stride;
    phase.first_tap = last_tap;
    phase.tap_step = phase.axis.filter > 1 ? -period : 0;
  }
  return phases;
}

/// Narrows `problem` to a phase, along this axis and each later one.
void narrow(const ConvProblem& problem, const ConvProblem& gradient, const std::vector<Phase> (&phases)[conv_axes],
            int axis, const std::function<void(const ConvProblem&)>& visit) {
  if (axis == conv_axes) return visit(problem);
  for (const Phase& phase : phases[axis]) {
    ConvProblem part = problem;
    part.axes[axis] = phase.axis;
    part.w = part.w.moved_by(phase.first_tap * part.w.space[axis]);
    part.w.space[axis] *= phase.tap_step;
    for (ConvTensor* tensor : {&part.y, &part.c}) {
      *tensor = tensor->moved_by(phase.first_pixel * tensor->space[axis]);
      tensor->space[axis] *= phase.axis.output > 1 ? gradient.axes[axis].stride : 0;
    }
    narrow(part, gradient, phases, axis + 1, visit);
  }
}

}  // namespace

void for_each_phase(const ConvProblem& problem, const std::function<void(const ConvProblem&)>& visit) {
  if (problem.pass != ConvPass::input_gradient) return visit(problem);
  ConvProblem reversed = problem;
  reversed.pass = ConvPass::forward;
  std::swap(reversed.x, reversed.y);
  std::swap(reversed.channels, reversed.filters);
  reversed.w = problem.w.transposed();
  const std::vector<Phase> phases[] = {phases_along(problem.axes[0]), phases_along(problem.axes[1]),
                                       phases_along(problem.axes[2])};
  narrow(reversed, problem, phases, 0, visit);
}

}  // namespace estoc::detail

#include "ops/conv/cuda/matrices.hpp"

namespace estoc::detail {

IndexAxes IndexAxes::pixels(const ConvProblem& problem, const ConvTensor& tensor) {
  const auto& [depth, rows, columns] = problem.axes;
  return {{problem.images, depth.output, rows.output, columns.output},
          {{tensor.outer, tensor.space[0], tensor.space[1], tensor.space[2]}}};
}

IndexAxes IndexAxes::terms(const ConvProblem& problem, const ConvTensor& tensor) {
  const auto& [depth, rows, columns] = problem.axes;
  return {{depth.filter, rows.filter, columns.filter, problem.channels},
          {{tensor.space[0], tensor.space[1], tensor.space[2], tensor.channel}}};
}

std::int64_t IndexAxes::least_stride() const {
  for (int place = Digits::count - 1; place >= 0; --place) {
    if (extents[place] > 1) return strides.values[place];
  }
  return 0;
}

std::optional<std::int64_t> IndexAxes::uniform_stride() const {
  std::int64_t expected = least_stride();
  for (int place = Digits::count - 1; place >= 0; expected *= extents[place--]) {
    if (extents[place] > 1 && strides.values[place] != expected) return std::nullopt;
  }
  return least_stride();
}

bool IndexAxes::steps_by(std::int64_t step, std::int64_t run) const {
  for (int place = Digits::count - 1; place >= 0; --place) {
    if (extents[place] == 1) continue;
    if (run > 1 ? strides.values[place] != 1 || extents[place] % run != 0 : strides.values[place] % step != 0) {
      return false;
    }
    run = 1;
  }
  return run == 1;
}

IndexAxes output_rows(const ConvProblem& problem, const ConvTensor& tensor) {
  return problem.pass == ConvPass::forward ? IndexAxes::pixels(problem, tensor) : IndexAxes::terms(problem, tensor);
}

ConvOutput output_of(const ConvProblem& problem) {
  const auto target = [&](const ConvTensor& tensor) -> ConvOutput::Target {
    const std::int64_t filter = problem.pass == ConvPass::forward ? tensor.channel : tensor.outer;
    return {tensor.data, output_rows(problem, tensor).strides, problem.filters > 1 ? filter : tensor.group};
  };
  const ConvTensor& d = problem.output();
  const IndexAxes rows = output_rows(problem, d);
  ConvOutput output{.rows = rows.numbering(),
                    .d = target(d),
                    .c = target(problem.c),
                    .type = d.type,
                    .plain = problem.alpha == 1 && !problem.c.present() && !problem.bias.present() &&
                             problem.activation == Activation::none,
                    .activation = problem.activation,
                    .bias = problem.bias,
                    .alpha = problem.alpha,
                    .beta = problem.beta};
  output.down = output.d.column == 0 || std::abs(rows.least_stride()) < std::abs(output.d.column);
  // A kernel that has one filter in each group takes neighbouring groups together.
  const std::int64_t columns = problem.filters > 1 ? problem.filters : problem.groups;
  for (const int run : {2, problem.filters > 1 ? ConvOutput::widest_run : 2}) {
    const bool aligned = rows.steps_by(run) && is_aligned(d.data, min(run * size_of(d.type), 16));
    if (output.d.column == 1 && columns % run == 0 && aligned) output.run = run;
  }
  return output;
}

Window window_of(const ConvAxis& axis) {
  return {.first = static_cast<int>(-axis.padding),
          .stride = static_cast<int>(axis.output > 1 ? axis.stride : 1),
          .dilation = static_cast<int>(axis.dilation),
          .taps = static_cast<int>(axis.filter),
          .inputs = static_cast<int>(axis.input),
          .outputs = static_cast<int>(axis.output)};
}

}  // namespace estoc::detail

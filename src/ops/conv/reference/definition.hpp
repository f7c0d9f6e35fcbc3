// What each pass of a convolution means, element by element, in FP64. It shares nothing with the fast kernels: an
// input gradient is not cut into phases here.
#pragma once

#include "ops/conv/problem.hpp"
#include "ops/gemm/reference/definition.hpp"

namespace estoc::detail {

class ConvDefinition {
 public:
  using Problem = ConvProblem;

  /// A task is an element of the output.
  ESTOC_HOST_DEVICE static std::int64_t tasks(const ConvProblem& problem) { return problem.output_elements(); }

  ESTOC_HOST_DEVICE static void run(const ConvProblem& problem, std::int64_t task) {
    const bool forward = problem.pass == ConvPass::forward, of_weights = problem.pass == ConvPass::weight_gradient;
    const std::int64_t width = forward ? problem.filters : problem.channels;
    const std::int64_t channel = task % width, group = task / width % problem.groups;
    const Site site = site_of(problem, task / width / problem.groups,
                              forward      ? &ConvAxis::output
                              : of_weights ? &ConvAxis::filter
                                           : &ConvAxis::input);
    const double sum =
        of_weights ? sum_over_pixels(problem, site, group, channel) : sum_over_taps(problem, site, group, channel);
    const auto element = [&](const ConvTensor& tensor) {
      return tensor.present() ? line_of(tensor, site, group, channel) : Matrix{};
    };
    Matrix bias = problem.bias;
    if (bias.present()) bias.data = address_of(bias.data, bias.type, bias.offset(0, 0, group * width + channel));
    finish_element(
        Terms{element(problem.c), bias, element(problem.output()), problem.alpha, problem.beta, problem.activation}, 0,
        0, 0, sum);
  }

 private:
  /// A pixel of an image, or a tap of a filter.
  struct Site {
    std::int64_t outer;
    std::int64_t at[conv_axes];
  };

  struct Terms {
    Matrix c, bias, d;
    double alpha, beta;
    Activation activation;
  };

  ESTOC_HOST_DEVICE static Site site_of(const ConvProblem& problem, std::int64_t index,
                                        std::int64_t ConvAxis::*extent) {
    Site site{};
    for (int axis = conv_axes - 1; axis >= 0; --axis) {
      site.at[axis] = index % (problem.axes[axis].*extent);
      index /= problem.axes[axis].*extent;
    }
    site.outer = index;
    return site;
  }

  ESTOC_HOST_DEVICE static void* address_of(void* data, DType type, std::int64_t offset) {
    return static_cast<std::byte*>(data) + offset * size_of(type);
  }

  /// The channels of a site, from `channel` on, as the columns of a matrix.
  ESTOC_HOST_DEVICE static Matrix line_of(const ConvTensor& tensor, const Site& site, std::int64_t group,
                                          std::int64_t channel = 0) {
    const std::int64_t offset = tensor.offset(site.outer, site.at) + group * tensor.group + channel * tensor.channel;
    return {address_of(tensor.data, tensor.type, offset), tensor.type, 0, tensor.outer, tensor.channel};
  }

  ESTOC_HOST_DEVICE static double value_at(const Matrix& line, std::int64_t column) {
    return line.type == DType::s8 ? line.at<std::int8_t>(0, 0, column) : load<double>(line, 0, 0, column);
  }

  /// Whether an output and a tap meet inside x, and where.
  ESTOC_HOST_DEVICE static bool find_input(const ConvProblem& problem, const Site& output, const Site& tap,
                                           Site& input) {
    input.outer = output.outer;
    for (int index = 0; index < conv_axes; ++index) {
      const ConvAxis& axis = problem.axes[index];
      input.at[index] = output.at[index] * axis.stride - axis.padding + tap.at[index] * axis.dilation;
      if (input.at[index] < 0 || input.at[index] >= axis.input) return false;
    }
    return true;
  }

  /// Whether some output meets a tap at this input, and which.
  ESTOC_HOST_DEVICE static bool find_output(const ConvProblem& problem, const Site& input, const Site& tap,
                                            Site& output) {
    output.outer = input.outer;
    for (int index = 0; index < conv_axes; ++index) {
      const ConvAxis& axis = problem.axes[index];
      const std::int64_t start = input.at[index] + axis.padding - tap.at[index] * axis.dilation;
      output.at[index] = start / axis.stride;
      if (start < 0 || start % axis.stride != 0 || output.at[index] >= axis.output) return false;
    }
    return true;
  }

  ESTOC_HOST_DEVICE static double sum_over_taps(const ConvProblem& problem, const Site& pixel, std::int64_t group,
                                                std::int64_t channel) {
    const bool forward = problem.pass == ConvPass::forward;
    const std::int64_t depth = forward ? problem.channels : problem.filters;
    double sum = 0;
    for (std::int64_t index = 0; index < problem.taps() && depth > 0; ++index) {
      Site tap = site_of(problem, index, &ConvAxis::filter), other{};
      if (!(forward ? find_input(problem, pixel, tap, other) : find_output(problem, pixel, tap, other))) continue;
      tap.outer = forward ? channel : 0;
      const Matrix values = line_of(forward ? problem.x : problem.y, other, group);
      Matrix weights = line_of(problem.w, tap, group, forward ? 0 : channel);
      if (!forward) weights = weights.transposed();
      for (std::int64_t k = 0; k < depth; ++k) sum += value_at(values, k) * value_at(weights, k);
    }
    return sum;
  }

  ESTOC_HOST_DEVICE static double sum_over_pixels(const ConvProblem& problem, const Site& tap, std::int64_t group,
                                                  std::int64_t channel) {
    double sum = 0;
    for (std::int64_t index = 0; index < problem.output_pixels(); ++index) {
      const Site output = site_of(problem, index, &ConvAxis::output);
      if (Site input{}; find_input(problem, output, tap, input)) {
        sum += value_at(line_of(problem.y, output, group), tap.outer) *
               value_at(line_of(problem.x, input, group), channel);
      }
    }
    return sum;
  }
};

}  // namespace estoc::detail

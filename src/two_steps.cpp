#include "two_steps.hpp"

#include "manifest.hpp"
#include "reference/group_parts.hpp"

namespace estoc::detail {
namespace {

/// Rows start on 16 bytes, as TMA needs.
std::int64_t pitch_of(const GemmProblem& problem) { return round_up(problem.n, 4); }

Matrix unfinished_matrix(const GemmProblem& problem, void* data) {
  return {.data = data,
          .type = DType::f32,
          .batch_stride = layers_of(problem) == 1 ? 0 : problem.m * pitch_of(problem),
          .row_stride = problem.m == 1 ? 0 : pitch_of(problem),
          .column_stride = problem.n == 1 ? 0 : 1};
}

std::int64_t output_columns(const GemmProblem& problem) { return problem.gated() ? problem.n / 2 : problem.n; }

}  // namespace

std::size_t unfinished_bytes(const GemmProblem& problem) {
  const auto floats = static_cast<std::size_t>(layers_of(problem) * problem.m * pitch_of(problem));
  return round_up(floats * sizeof(float), workspace_alignment);
}

GemmProblem first_step(const GemmProblem& problem, void* unfinished) {
  GemmProblem step = problem;
  step.d = unfinished_matrix(problem, unfinished);
  step.d_scales = {};
  if (problem.gated()) step.activation = Activation::none;
  return step;
}

QuantizeProblem second_step(const GemmProblem& problem, void* unfinished) {
  return {.device = problem.device,
          .batches = layers_of(problem),
          .rows = problem.m,
          .columns = output_columns(problem),
          .x = unfinished_matrix(problem, unfinished),
          .out = {problem.d, problem.d_scales, {.block = 1}, {.block = output_block}},
          .eps = output_amax_floor,
          .reciprocal = true,
          .max_threads = problem.allowance.max_threads,
          .gated = problem.gated(),
          .grouping = problem.grouping.along_m() ? problem.grouping : Grouping{},
          .max_sms = problem.allowance.max_sms};
}

double second_step_microseconds(const GemmProblem& problem) {
  const Grouping& grouping = problem.grouping;
  const bool masked = grouping.along_m() && grouping.kind == GroupKind::counts && grouping.expected_rows > 0;
  const std::int64_t rows = layers_of(problem) * (masked ? min(grouping.expected_rows, problem.m) : problem.m);
  const std::int64_t row_bytes = problem.n * size_of(DType::f32) + output_columns(problem) * size_of(problem.d.type);
  const double bytes = static_cast<double>(rows) * static_cast<double>(row_bytes);
  constexpr double cpu_bytes_per_microsecond = 1e4;
  if (problem.device.kind == Device::Kind::cpu) return bytes / cpu_bytes_per_microsecond;
  constexpr double launch_microseconds = 2.5;
  return launch_microseconds + bytes / gpu_info(problem.device.index).memory_bytes_per_second * 1e6;
}

}  // namespace estoc::detail

#include "ops/gemm/cuda/kernel_arguments.hpp"

#include <utility>

#include <estoc/numeric/fast_divisor.hpp>

namespace estoc::detail {
namespace {

/// `step` elements make one index along this axis.
ScaleSource::Axis scale_axis(const Blocking& blocking, std::int64_t extent, std::int64_t step, std::int64_t stride) {
  if (blocking.count(extent) <= 1) return {};
  return {FastDivisor(static_cast<std::uint32_t>(blocking.block / step)),
          static_cast<std::uint32_t>(blocking.origin / step), stride};
}

}  // namespace

EpilogueMatrix epilogue_matrix(const KernelProblem& problem, const Matrix& matrix, std::int64_t columns) {
  const bool even = !problem.has_ragged_columns() && (columns | matrix.row_stride | matrix.batch_stride) % 2 == 0;
  const auto pair_bytes = 2 * static_cast<std::uintptr_t>(size_of(matrix.type));
  return {matrix, matrix.column_stride == 1 && even && reinterpret_cast<std::uintptr_t>(matrix.data) % pair_bytes == 0};
}

ScaleSource scale_source(const GemmOperand& operand, int depth) {
  const ScaledMatrix& matrix = operand.matrix;
  if (!matrix.scales.present()) return {};
  return {.data = static_cast<const float*>(matrix.scales.data),
          .batch_stride = matrix.scales.batch_stride,
          .mn = scale_axis(matrix.rows, operand.extent, 1, matrix.scales.row_stride),
          .k = scale_axis(matrix.columns, operand.depth, depth, matrix.scales.column_stride),
          .last_index = static_cast<int>(operand.extent - 1)};
}

StridedOperand strided_operand(const GemmOperand& operand) {
  const Matrix& matrix = operand.matrix.values;
  const int bytes = size_of(matrix.type);
  return {static_cast<const std::byte*>(matrix.data), matrix.batch_stride * bytes,
          static_cast<int>(matrix.row_stride * bytes), static_cast<int>(matrix.column_stride * bytes),
          static_cast<int>(operand.extent)};
}

EpilogueParams epilogue_of(const KernelProblem& problem) {
  const bool activates = problem.activation != Activation::none && !problem.gated();
  return {.plain = problem.alpha == 1 && !problem.c.present() && !problem.bias.present() && !activates &&
                   !problem.column_scales.scales.present(),
          .transposed = problem.transposed,
          .interleaved = problem.interleaved,
          .activation = problem.activation,
          .alpha = problem.alpha,
          .beta = problem.beta,
          .d = epilogue_matrix(problem, problem.d, problem.n),
          // A tile's second half of C starts N / 2 further on.
          .c = epilogue_matrix(problem, problem.c, problem.transposed ? problem.n : problem.d_columns()),
          .bias = problem.bias,
          .scales = scale_source({problem.column_scales, problem.transposed ? problem.m : problem.n, problem.k}, 1),
          .d_scales = problem.d_scales};
}

GroupGrid group_grid(const KernelProblem& problem, int tile_m, int tile_n, std::int64_t band) {
  // The grid is in the caller's terms.
  if (problem.transposed) std::swap(tile_m, tile_n);
  return {.grouping = problem.grouping,
          .batches = static_cast<int>(problem.batches),
          .rows = static_cast<int>(problem.transposed ? problem.n : problem.m),
          .depth = static_cast<int>(problem.k),
          .depth_step = problem.grouping.along_k() ? problem.group_k_step : 1,
          .tile_rows = FastDivisor(static_cast<std::uint32_t>(tile_m)),
          .columns = static_cast<int>(ceil_div(problem.transposed ? problem.m : problem.n, tile_n)),
          .band = static_cast<int>(band)};
}

}  // namespace estoc::detail

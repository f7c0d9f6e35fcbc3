#include "cuda/hopper/arguments.hpp"

#include "cuda/hopper/memory_plan.hpp"

namespace estoc::detail {
namespace {

using Divisor = FastDivisor<std::uint32_t>;

Divisor divisor(std::int64_t value) { return Divisor(static_cast<std::uint32_t>(value)); }

TmaSource source_of(const Matrix& matrix, std::int64_t rows, std::int64_t columns, std::int64_t batches) {
  return {matrix.data, rows, columns, matrix.row_stride, batches, matrix.batch_stride};
}

bool suits_tma(const Matrix& matrix, std::int64_t rows, std::int64_t columns, std::int64_t batches) {
  return (matrix.column_stride == 1 || columns == 1) &&
         tma_rule_broken(source_of(matrix, rows, columns, batches), size_of(matrix.type)) == nullptr;
}

/// `step` elements make one index along this axis.
ScaleSource::Axis scale_axis(const Blocking& blocking, std::int64_t extent, std::int64_t step, std::int64_t stride) {
  if (blocking.count(extent) == 1) return {};
  return {divisor(blocking.block / step), static_cast<std::uint32_t>(blocking.origin / step), stride};
}

ScaleSource scale_source(const Factor& factor, int block_k) {
  const ScaledMatrix& matrix = factor.matrix;
  if (!matrix.scales.present()) return {};
  return {.data = static_cast<const float*>(matrix.scales.data),
          .batch_stride = matrix.scales.batch_stride,
          .mn = scale_axis(matrix.rows, factor.extent, 1, matrix.scales.row_stride),
          .k = scale_axis(matrix.columns, factor.depth, block_k, matrix.scales.column_stride),
          .last_index = static_cast<int>(factor.extent - 1)};
}

/// Fills `map` and returns true, if the factor's scales can come by TMA.
bool map_scales(const Factor& factor, int block_k, const Box& box, arch::TensorMap& map) {
  const ScaledMatrix& matrix = factor.matrix;
  const Matrix by_block = matrix.scales.transposed();
  const std::int64_t blocks = ceil_div(factor.depth, block_k);
  const bool one_per_stage = matrix.columns.count(factor.depth) == 1 || matrix.columns.block == block_k;
  if (!by_block.present() || box.rows == 0 || matrix.rows.block != 1 || !one_per_stage ||
      !suits_tma(by_block, blocks, factor.extent, factor.batches)) {
    return false;
  }
  map = make_tensor_map(source_of(by_block, blocks, factor.extent, factor.batches), box);
  return true;
}

Epilogue epilogue_of(const GemmProblem& problem, const HopperGemmConfig& config) {
  const Matrix& d = problem.d;
  const bool even = (problem.n | d.row_stride | d.batch_stride) % 2 == 0;
  return {.rows = static_cast<int>(problem.m),
          .columns = static_cast<int>(problem.n),
          .plain = problem.plain(),
          .staged = can_stage_output(problem, config),
          .paired = d.type == DType::f32 && d.column_stride == 1 && even &&
                    reinterpret_cast<std::uintptr_t>(d.data) % (2 * sizeof(float)) == 0,
          .activation = problem.activation,
          .alpha = static_cast<float>(problem.alpha),
          .beta = static_cast<float>(problem.beta),
          .d = d,
          .c = problem.c,
          .bias = problem.bias};
}

}  // namespace

bool Factor::readable() const {
  return major == arch::Major::k ? suits_tma(matrix.values, extent, depth, batches)
                                 : suits_tma(matrix.values.transposed(), depth, extent, batches);
}

TmaSource Factor::source() const {
  return major == arch::Major::k ? source_of(matrix.values, extent, depth, batches)
                                 : source_of(matrix.values.transposed(), depth, extent, batches);
}

Factor factor_a(const GemmProblem& problem, const HopperGemmConfig& config) {
  return {problem.a, problem.m, problem.k, problem.batches, config.a_major};
}

Factor factor_b(const GemmProblem& problem, const HopperGemmConfig& config) {
  return {problem.b.transposed(), problem.n, problem.k, problem.batches, config.b_major};
}

bool can_stage_output(const GemmProblem& problem, const HopperGemmConfig& config) {
  return size_of(problem.d.type) == 2 &&
         (config.swapped ? suits_tma(problem.d.transposed(), problem.n, problem.m, problem.batches)
                         : suits_tma(problem.d, problem.m, problem.n, problem.batches));
}

HopperGemmParams make_params(const GemmProblem& problem, const HopperInstance& instance, const WorkDivision& work,
                             const GpuInfo& gpu) {
  const HopperGemmConfig& config = instance.config;
  const Factor a = factor_a(problem, config);
  const Factor b = factor_b(problem, config);
  const MemoryPlan memory = plan_memory(problem, config, work, gpu);

  HopperGemmParams params;
  const L2Fetch fetch = memory.long_stream ? L2Fetch::bytes_256 : L2Fetch::bytes_128;
  params.a = make_tensor_map(a.source(), instance.a_box, fetch);
  params.b = make_tensor_map(b.source(), instance.b_box, fetch);
  if (config.scaled()) {
    params.a_scales = scale_source(a, config.block_k());
    params.b_scales = scale_source(b, config.block_k());
    params.a_scales_by_tma = map_scales(a, config.block_k(), instance.a_scale_box, params.a_scale_map);
    params.b_scales_by_tma = map_scales(b, config.block_k(), instance.b_scale_box, params.b_scale_map);
    const int gathered = max(params.a_scales_by_tma ? 0 : config.tile_m / config.a_scale_group(),
                             params.b_scales_by_tma ? 0 : config.tile_n / config.b_scale_group());
    params.gatherers = static_cast<std::uint8_t>(min(gathered, warp_threads));
  }
  params.epilogue = epilogue_of(problem, config);
  if (params.epilogue.staged) {
    params.d = make_tensor_map(config.swapped ? source_of(problem.d.transposed(), problem.n, problem.m, problem.batches)
                                              : source_of(problem.d, problem.m, problem.n, problem.batches),
                               instance.d_box);
  }
  params.schedule = {.jobs = static_cast<std::uint32_t>(work.jobs),
                     .whole_tiles = static_cast<std::uint32_t>(work.whole_tiles),
                     .blocks = static_cast<std::uint32_t>(work.blocks),
                     .parts_in_cluster = work.split > 1,
                     .parts = divisor(work.parts),
                     .order = {BandedSwizzle(work.tile_rows, work.tile_columns, memory.band), problem.batches}};
  params.head_start = memory.head_start;
  params.weight_eviction = memory.weight_eviction;
  return params;
}

}  // namespace estoc::detail

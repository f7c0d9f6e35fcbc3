#include "cuda/hopper/arguments.hpp"

#include <optional>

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

/// Makes only the maps that some tile will use.
void map_operand(const Factor& factor, Box box, L2Fetch fetch, OperandMaps& maps) {
  const bool k_major = factor.major == arch::Major::k;
  if (!k_major || factor.extent >= box.rows) maps.whole = make_tensor_map(factor.source(), box, fetch);
  box.rows = static_cast<int>(factor.extent % box.rows);
  if (k_major && box.rows > 0) maps.edge = make_tensor_map(factor.source(), box, fetch);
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

/// D as TMA would write it, if it can. It clips a row only at a multiple of 16 bytes.
std::optional<TmaSource> staged_output(const GemmProblem& problem, const HopperGemmConfig& config) {
  const Matrix d = config.swapped ? problem.d.transposed() : problem.d;
  const std::int64_t rows = config.swapped ? problem.n : problem.m;
  const std::int64_t columns = config.swapped ? problem.m : problem.n;
  if (size_of(d.type) != 2 || columns % 8 != 0 || !suits_tma(d, rows, columns, problem.batches)) return std::nullopt;
  return source_of(d, rows, columns, problem.batches);
}

Epilogue epilogue_of(const GemmProblem& problem) {
  const Matrix& d = problem.d;
  const bool even = (problem.n | d.row_stride | d.batch_stride) % 2 == 0;
  return {.rows = static_cast<int>(problem.m),
          .columns = static_cast<int>(problem.n),
          .plain = problem.plain(),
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

HopperGemmParams make_params(const GemmProblem& problem, const HopperInstance& instance, const WorkDivision& work,
                             const GpuInfo& gpu) {
  const HopperGemmConfig& config = instance.config;
  const Factor a = factor_a(problem, config);
  const Factor b = factor_b(problem, config);
  const MemoryPlan memory = plan_memory(problem, config, work, gpu);

  HopperGemmParams params{};
  const L2Fetch fetch = memory.long_stream ? L2Fetch::bytes_256 : L2Fetch::bytes_128;
  map_operand(a, instance.a_box, fetch, params.a);
  map_operand(b, instance.b_box, fetch, params.b);
  params.rows = static_cast<int>(problem.m);
  params.columns = static_cast<int>(problem.n);
  if (config.scaled()) {
    params.a_scales = scale_source(a, config.block_k());
    params.b_scales = scale_source(b, config.block_k());
    params.a_scales_by_tma = map_scales(a, config.block_k(), instance.a_scale_box, params.a_scale_map);
    params.b_scales_by_tma = map_scales(b, config.block_k(), instance.b_scale_box, params.b_scale_map);
    const int gathered = max(params.a_scales_by_tma ? 0 : config.tile_m / config.a_scale_group(),
                             params.b_scales_by_tma ? 0 : config.tile_n / config.b_scale_group());
    params.gatherers = static_cast<std::uint8_t>(min(gathered, warp_threads));
  }
  params.epilogue = epilogue_of(problem);
  if (const std::optional<TmaSource> output = staged_output(problem, config)) {
    params.epilogue.staged = true;
    params.d = make_tensor_map(*output, instance.d_box);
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

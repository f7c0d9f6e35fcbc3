#include "cuda/hopper/arguments.hpp"

#include "cuda/hopper/memory_plan.hpp"
#include "cuda/kernel_arguments.hpp"

namespace estoc::detail {
namespace {

/// Makes only the maps that some tile can use.
void map_operand(const Factor& factor, Cut cut, Box box, L2Fetch fetch, OperandMaps& maps) {
  TmaSource source = factor.source();
  if (cut == Cut::group_depth) {
    source = {source.data, box.rows, source.columns, source.row_stride, source.rows, source.row_stride};
  }
  const bool exact_edge = cut == Cut::matrix && factor.major == arch::Major::k;
  if (!exact_edge || factor.extent >= box.rows) maps.whole = make_tensor_map(source, box, fetch);
  box.rows = exact_edge ? static_cast<int>(factor.extent % box.rows) : cut == Cut::group_rows ? group_edge_rows : 0;
  if (box.rows > 0) maps.edge = make_tensor_map(source, box, fetch);
}

/// Fills `map` and returns true, if the factor's scales can come by TMA.
bool map_scales(const Factor& factor, int block_k, const Box& box, arch::TensorMap& map) {
  const ScaledMatrix& matrix = factor.matrix;
  const Matrix by_block = matrix.scales.transposed();
  const std::int64_t blocks = ceil_div(factor.depth, block_k);
  const bool constant = matrix.columns.count(factor.depth) == 1;
  if (!by_block.present() || box.rows == 0 || matrix.rows.block != 1 ||
      !(constant || matrix.columns.block == block_k)) {
    return false;
  }
  TmaSource source = source_of(by_block, blocks, factor.extent, factor.batches);
  if (constant) source.row_stride = 0;
  if ((by_block.column_stride != 1 && factor.extent > 1) || tma_rule_broken(source, sizeof(float)) != nullptr)
    return false;
  map = make_tensor_map(source, box);
  return true;
}

/// Fills `map` if TMA can write D. It clips a row only at a multiple of 16 bytes.
Route map_output(const GemmProblem& problem, const HopperInstance& instance, arch::TensorMap& map) {
  const HopperGemmConfig& config = instance.config;
  const Matrix d = config.swapped ? problem.d.transposed() : problem.d;
  const std::int64_t rows = config.swapped ? problem.n : problem.m;
  const std::int64_t columns = config.swapped ? problem.m : problem.n;
  const int bytes = size_of(d.type);
  const Box& box = bytes == 2 ? instance.d_box : instance.d_word_box;
  if (config.mixes_columns || box.rows == 0 || columns * bytes % 16 != 0 ||
      !suits_tma(d, rows, columns, problem.batches)) {
    return Route::direct;
  }
  map = make_tensor_map(source_of(d, rows, columns, problem.batches), box);
  if (bytes == 2) return Route::halves;
  const bool accumulates = d.type == DType::f32 && problem.c == problem.d && problem.beta == 1 &&
                           problem.activation == Activation::none && !instance.has_functor;
  return accumulates ? Route::added_words : Route::words;
}

}  // namespace

HopperGemmParams make_params(const KernelProblem& problem, const HopperInstance& instance, const WorkDivision& work,
                             const GpuInfo& gpu) {
  const HopperGemmConfig& config = instance.config;
  const Factor a = factor_a(problem, config.a_major);
  const Factor b = factor_b(problem, config.b_major);
  const MemoryPlan memory = plan_memory(problem.typical(), config, work, gpu);

  HopperGemmParams params{};
  const L2Fetch fetch = memory.long_stream ? L2Fetch::bytes_256 : L2Fetch::bytes_128;
  map_operand(a, instance.a_cut, instance.a_box, fetch, params.a);
  map_operand(b, instance.b_cut, instance.b_box, fetch, params.b);
  params.rows = static_cast<int>(problem.m);
  params.columns = static_cast<int>(problem.n);
  params.half_offset = problem.gated() ? params.columns / 2 : config.tile_n / 2;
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
  params.epilogue.prefetches_c = problem.c.present() && suits_tma(problem.c, problem.m, problem.n, problem.batches);
  params.epilogue.route = map_output(problem, instance, params.d);
  if (config.grouped()) {
    params.groups = group_grid(problem, config.tile_m, config.tile_n, memory.band);
  } else {
    params.schedule = {.jobs = static_cast<std::uint32_t>(work.jobs),
                       .whole_tiles = static_cast<std::uint32_t>(work.whole_tiles),
                       .blocks = static_cast<std::uint32_t>(work.blocks),
                       .parts_in_cluster = work.split > 1,
                       .parts = FastDivisor(static_cast<std::uint32_t>(work.parts)),
                       .order = {BandedSwizzle(work.tile_rows, work.tile_columns, memory.band), problem.batches}};
  }
  // Turns cost more at the ends of a short tile than they gain in between.
  params.in_turns = work.blocks >= 8;
  params.head_start = memory.head_start;
  params.weight_eviction = memory.weight_eviction;
  return params;
}

}  // namespace estoc::detail

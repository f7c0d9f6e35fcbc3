// From a problem to the launch of a Hopper GEMM kernel.
#include "ops/gemm/cuda/hopper/entry.hpp"

#include <estoc/kernel/gemm/sparse_format.hpp>
#include <estoc/tile/block_swizzle.hpp>

#include "cuda/repack.hpp"
#include "ops/gemm/cuda/hopper/memory_plan.hpp"
#include "ops/gemm/cuda/kernel_arguments.hpp"

namespace estoc::detail {
namespace {

/// Makes only the tensor maps that some tile can use.
void map_operand(const GemmOperand& operand, Boxes boxes, Box box, L2Fetch fetch, OperandMaps& maps) {
  TmaSource source = operand.source();
  if (boxes == Boxes::group_depth) {
    source = {source.data, box.rows, source.columns, source.row_stride, source.rows, source.row_stride};
  }
  const bool exact_edge = boxes == Boxes::matrix && operand.major == arch::Major::k;
  if (!exact_edge || operand.extent >= box.rows) maps.whole = make_tensor_map(source, box, fetch);
  box.rows = exact_edge                   ? static_cast<int>(operand.extent % box.rows)
             : boxes == Boxes::group_rows ? group_edge_rows
                                          : 0;
  if (box.rows > 0) maps.edge = make_tensor_map(source, box, fetch);
}

/// Fills `map` and returns true, if the operand's scales can come by TMA.
bool map_scales(const GemmOperand& operand, int tile_k, const Box& box, arch::TensorMap& map) {
  const ScaledMatrix& matrix = operand.matrix;
  const Matrix by_k_tile = matrix.scales.transposed();
  const bool constant = matrix.columns.count(operand.depth) == 1;
  if (!by_k_tile.present() || box.rows == 0 || matrix.rows.block != 1) return false;
  if (!constant && matrix.columns.block != tile_k) return false;
  TmaSource source = source_of(by_k_tile, ceil_div(operand.depth, tile_k), operand.extent, operand.batches);
  if (constant) source.row_stride = 0;
  if (by_k_tile.column_stride != 1 && operand.extent > 1) return false;
  if (tma_rule_broken(source, sizeof(float)) != nullptr) return false;
  map = make_tensor_map(source, box);
  return true;
}

/// Fills the maps of a prepacked weight's scales and zero points.
WeightGroups map_groups(const GemmOperand& weight, const HopperGemmConfig& config, HopperGemmParams& params) {
  const ScaledMatrix& matrix = weight.matrix;
  const Blocking& groups = matrix.columns;
  const std::int64_t count = groups.count(weight.depth);
  const bool single = count == 1 && !config.sparse;  // Past K, a sparse kernel still reads each line of metadata.
  WeightGroups result{.format = code_format(matrix.values.type, matrix.scales.type, groups, weight.depth),
                      .has_zeros = matrix.zeros.present(),
                      .is_signed = matrix.values.type == DType::s4 || matrix.values.type == DType::s8,
                      .origin = single ? 0 : static_cast<int>(groups.origin),
                      .shift = single ? 31 : floor_log2(groups.block)};
  // A K tile that starts inside a group touches one more.
  const auto depth = static_cast<int>(single ? config.tile_k() : min(groups.block, config.tile_k()));
  const int lines = config.tile_k() / depth + (result.origin % depth == 0 ? 0 : 1);
  const auto map = [&](const Matrix& part) {
    result.bytes += lines * config.tile_m * size_of(part.type);
    return make_tensor_map(source_of(part.transposed(), count, weight.extent, weight.batches),
                           {lines, config.tile_m, size_of(part.type)});
  };
  params.a_scale_map = map(matrix.scales);
  if (result.has_zeros) params.b_scale_map = map(matrix.zeros);
  return result;
}

/// Fills the maps of a prepacked A.
void map_weight(GemmOperand weight, const HopperInstance& instance, L2Fetch fetch, HopperGemmParams& params) {
  GemmOperand stored = weight;
  if (instance.config.sparse) {
    stored.depth = round_up(weight.depth, metadata_depth) / 2;
    weight.matrix.scales = weight.matrix.metadata;
  } else {
    stored = weight.code_bytes();
  }
  map_operand(stored, instance.a_boxes, instance.a_box, fetch, params.a);
  params.weight_groups = map_groups(weight, instance.config, params);
}

/// Fills `map` if TMA can write D. It clips a row only at a multiple of 16 bytes.
StorePath map_output(const GemmProblem& problem, std::int64_t matrices, const HopperInstance& instance,
                     arch::TensorMap& map) {
  const bool swapped = instance.config.swapped;
  const Matrix d = swapped ? problem.d.transposed() : problem.d;
  const std::int64_t rows = swapped ? problem.n : problem.m;
  const std::int64_t columns = swapped ? problem.m : problem.n;
  const int bytes = size_of(d.type);
  const Box& box = bytes == 2 ? instance.d_16bit_box : instance.d_32bit_box;
  if (box.rows == 0 || columns * bytes % 16 != 0 || !suits_tma(d, rows, columns, matrices)) {
    return StorePath::registers;
  }
  map = make_tensor_map(source_of(d, rows, columns, matrices), box);
  if (bytes == 2) return StorePath::tma_16bit;
  const bool accumulates = d.type == DType::f32 && problem.c == problem.d && problem.beta == 1 &&
                           problem.activation == Activation::none && problem.functor == nullptr;
  return accumulates ? StorePath::tma_reduce_add : StorePath::tma_32bit;
}

}  // namespace

HopperWorkspace::HopperWorkspace(const KernelProblem& problem, const HopperInstance& instance, const WorkDivision& work,
                                 WorkspaceArena workspace)
    : arena(workspace), copies(problem, formats_of(instance.config), arena) {
  if (work.streamed_tiles() == 0) return;
  counters = work.streamed_tiles() * work.cluster_ctas * instance.config.consumer_warps();
  stream_k.arrivals = static_cast<std::uint32_t*>(arena.take(counters * std::int64_t{sizeof(std::uint32_t)}));
  stream_k.partials = arena.take(counters * work.parts * instance.partial_bytes);
}

void HopperGemm::run(const GemmProblem& given, const Schedule& schedule, const Resources& resources) const {
  WorkspaceArena arena(resources.workspace);
  const SlicedGemm sliced(given, schedule.slices, arena);
  KernelProblem problem = in_kernel_terms(sliced.first_step());
  const WorkDivision work = divide(problem, schedule);
  const HopperWorkspace workspace(problem, instance_, work, arena);
  workspace.copies.make(problem, resources.stream);
  if (workspace.counters > 0) clear_counters(workspace.stream_k.arrivals, workspace.counters, resources.stream);

  HopperGemmParams params = make_params(problem, work);
  params.workspace = workspace.stream_k;
  // The groups may hold more tiles than expected.
  const std::int64_t clusters =
      config().grouped() ? min(work.capacity, problem.most_tiles(config().tile_m, config().tile_n)) : work.clusters;
  launch({&params, 1}, work.cluster_ctas, clusters, resources.stream, problem.functor);
  sliced.finish(resources.stream);
}

/// With swap-AB, the kernel computes the transpose of D, as the transpose of B by that of A.
KernelProblem HopperGemm::in_kernel_terms(const GemmProblem& given) const {
  KernelProblem problem(given);
  // A column-major D is stored fastest as the row-major D of the transposed product.
  const bool flips = is_column_major(problem.d) && !problem.scaled() && !config().swapped && config().a == config().b &&
                     !config().grouped() && !config().gated_or_quantized && problem.functor == nullptr;
  if (flips) problem.constant_b = false;
  if (flips || config().swapped) problem.transpose();
  return problem;
}

HopperGemmParams HopperGemm::make_params(const KernelProblem& problem, const WorkDivision& work) const {
  const HopperGemmConfig& config = instance_.config;
  const GemmOperand a = operand_a(problem, config.a_major);
  const GemmOperand b = operand_b(problem, config.b_major);
  const MemoryPlan memory = plan_memory(problem.typical(), config, work, gpu::usable(problem.device));

  HopperGemmParams params{};
  const L2Fetch fetch = memory.long_stream ? L2Fetch::bytes_256 : L2Fetch::bytes_128;
  if (config.prepacked()) {
    map_weight(a, instance_, fetch, params);
  } else {
    map_operand(a, instance_.a_boxes, instance_.a_box, fetch, params.a);
    params.a_scales = scale_source(a, config.tile_k());
  }
  if (config.quantizes) {
    GemmOperand wide = b;
    wide.matrix.values.type = problem.wide_a;
    params.wide_b = strided_operand(wide);
    params.depth = static_cast<int>(problem.k);
  } else {
    map_operand(b, instance_.b_boxes, instance_.b_box, fetch, params.b);
  }
  params.rows = static_cast<int>(problem.m);
  params.columns = static_cast<int>(problem.n);
  params.half_offset = problem.gated() ? params.columns / 2 : config.tile_n / 2;
  params.in_f16 = (config.quantizes ? problem.wide_a : config.a) == DType::f16;
  params.pdl = memory.pdl;
  params.weight_eviction = memory.weight_eviction;
  params.b_scales = scale_source(b, config.tile_k());
  if (config.scaled()) {
    params.a_scales_by_tma = map_scales(a, config.tile_k(), instance_.a_scale_box, params.a_scale_map);
    params.b_scales_by_tma = map_scales(b, config.tile_k(), instance_.b_scale_box, params.b_scale_map);
    const int gathered = max(params.a_scales_by_tma ? 0 : config.tile_m / config.a_scale_group(),
                             params.b_scales_by_tma || config.quantizes ? 0 : config.tile_n / config.b_scale_group());
    params.gatherers = static_cast<std::uint8_t>(min(gathered, 32));
    // Ping-pong costs more at the ends of a short tile than it gains in between.
    params.ping_pong = work.k_tiles >= 8;
  }
  params.epilogue = epilogue_of(problem);
  params.epilogue.prefetches_c = problem.c.present() && suits_tma(problem.c, problem.m, problem.n, problem.batches);
  params.epilogue.path = map_output(problem, problem.batches * work.slices, instance_, params.d);
  if (config.grouped()) {
    params.groups = group_grid(problem, config.tile_m, config.tile_n, memory.band);
  } else {
    params.schedule = {
        .work_tiles = static_cast<std::uint32_t>(work.work_tiles),
        .whole_tiles = static_cast<std::uint32_t>(work.whole_tiles),
        .k_tiles = static_cast<std::uint32_t>(work.k_tiles),
        .split_in_cluster = work.split > 1,
        .parts = FastDivisor(static_cast<std::uint32_t>(work.parts)),
        .rasterization = {BandedSwizzle(work.tile_rows, work.tile_columns, memory.band), problem.batches},
        .slice_batches = work.slices > 1 ? static_cast<int>(problem.batches) : 0};
  }
  return params;
}

void HopperGemm::launch(std::span<const HopperGemmParams> problems, int cluster_ctas, std::int64_t clusters,
                        Stream stream, const void* functor) const {
  Launch shape = cta_shape();
  shape.cluster = {static_cast<unsigned>(cluster_ctas)};
  shape.grid = {shape.cluster.x, static_cast<unsigned>(clusters)};
  shape.stream = static_cast<cudaStream_t>(stream);
  shape.dependent = true;
  check_cuda(instance_.launch(LaunchConfig(shape).config, problems, functor), "launching a kernel");
}

}  // namespace estoc::detail

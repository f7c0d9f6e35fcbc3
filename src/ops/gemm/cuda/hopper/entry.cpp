// From a problem to the launch of a Hopper GEMM kernel.
#include "ops/gemm/cuda/hopper/entry.hpp"

#include <estoc/tile/block_swizzle.hpp>

#include "cuda/repack.hpp"
#include "ops/gemm/cuda/hopper/memory_plan.hpp"
#include "ops/gemm/cuda/hopper/scale_maps.hpp"
#include "ops/gemm/cuda/kernel_arguments.hpp"

namespace estoc::detail {
namespace {

/// Makes only the tensor maps that some tile can use.
void map_operand(const GemmOperand& operand, Boxes boxes, Box box, L2Fetch fetch, OperandMaps& maps) {
  if (boxes == Boxes::own) return;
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

/// Fills `map` if TMA can write D. It clips a row only at a multiple of 16 bytes.
StorePath map_output(const GemmProblem& problem, std::int64_t matrices, const HopperInstance& instance,
                     arch::TensorMap& map) {
  const bool swapped = instance.config.swapped;
  const Matrix d = swapped ? problem.d.transposed() : problem.d;
  const std::int64_t rows = swapped ? problem.n : problem.m;
  const std::int64_t columns = swapped ? problem.m : problem.n;
  const int bytes = size_of(d.type);
  const Box& box = bytes == 2 ? instance.d_16bit_box : instance.d_32bit_box;
  if (box.rows == 0 || problem.gated() || columns * bytes % 16 != 0 || !suits_tma(d, rows, columns, matrices)) {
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

void HopperGemm::run_with(const void* argument, const GemmProblem& given, const Schedule& schedule,
                          const Resources& resources) const {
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
  launch({&params, 1}, work.cluster_ctas, clusters, resources.stream, argument);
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
  GemmOperand a = operand_a(problem, config.a_major);
  GemmOperand b = operand_b(problem, config.b_major);
  const MemoryPlan memory = plan_memory(problem.typical(), config, work, gpu::usable(problem.device));

  HopperGemmParams params{};
  const L2Fetch fetch = memory.long_stream ? L2Fetch::bytes_256 : L2Fetch::bytes_128;
  const bool maps_tokens = !config.quantizes && !problem.a_rows.present();
  if (maps_tokens || config.swapped) {
    map_operand(config.prepacked() ? a.as_stored() : a, instance_.a_boxes, instance_.a_box, fetch, params.a);
  }
  if (maps_tokens || !config.swapped) map_operand(b, instance_.b_boxes, instance_.b_box, fetch, params.b);
  if (!maps_tokens) {
    GemmOperand tokens = (config.swapped ? b : a) = tokens_of(problem);
    if (config.quantizes) tokens.matrix.values.type = problem.wide_a;
    params.tokens = strided_operand(tokens);
    params.depth = static_cast<int>(problem.k);
    params.token_rows = problem.a_rows;
  }
  params.rows = static_cast<int>(problem.m);
  params.columns = static_cast<int>(problem.n);
  params.epilogue = epilogue_of(problem);
  const auto [features, tile_features] =
      config.swapped ? std::pair(params.rows, config.tile_m) : std::pair(params.columns, config.tile_n);
  params.half_offset = (params.epilogue.gated_in_halves() ? features : tile_features) / 2;
  params.in_f16 = (config.quantizes ? problem.wide_a : config.a) == DType::f16;
  params.pdl = memory.pdl;
  params.weight_eviction = memory.weight_eviction;
  // Ping-pong costs more at the ends of a short tile than it gains in between.
  params.ping_pong = config.scaled() && work.k_tiles >= 8;
  map_scales(a, b, instance_, params);
  if (problem.a_rows.present() && config.copies_rows())
    params.gatherers = static_cast<std::uint8_t>(32 * config.gatherer_warps());
  params.epilogue.prefetches_c = problem.c.present() && !problem.has_ragged_columns() &&
                                 suits_tma(problem.c, problem.m, problem.n, problem.batches);
  params.epilogue.path = map_output(problem, problem.batches * work.slices, instance_, params.d);
  if (config.grouped()) {
    const bool ragged = problem.grouping.along_m() && problem.grouping.kind != GroupKind::group_ids;
    params.groups =
        group_grid(problem, config.tile_m, config.tile_n, ragged ? ragged_band_height(config, work) : memory.band);
    // A sort has only just written the groups of a gather, so a guess at them would prefetch the wrong weights.
    if (problem.a_rows.present() && ragged) params.pdl.k_tiles = 0;
    params.groups.row_step = config.column_step();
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

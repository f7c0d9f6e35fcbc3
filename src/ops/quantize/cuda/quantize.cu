// The tuned quantiser as an entry of the manifest, and SwiGLU alone.
#include "core/manifest.hpp"
#include "ops/quantize/cuda/tiles.hpp"

namespace estoc::detail {
namespace {

template <class Word>
__global__ void __launch_bounds__(patch_threads) round_patches(const __grid_constant__ QuantizeProblem problem) {
  for_each_patch<Single>({problem.columns, problem.rows, problem.batches}, problem.grouping, [&](const Patch& patch) {
    float values[1][vector_width];
    load_patch<Word, Single>(values, problem, patch);
    if (patch.lines > 0) store_vector(values[0], problem.out.values, patch.batch, patch.row, patch.column);
  });
}

/// The same for any gate, which is read an element at a time.
__global__ void __launch_bounds__(patch_threads) gate_patches(const __grid_constant__ QuantizeProblem problem) {
  for_each_patch<Single>({problem.columns, problem.rows, problem.batches}, problem.grouping, [&](const Patch& patch) {
    if (patch.lines == 0) return;
    float values[vector_width];
    ESTOC_UNROLL
    for (int i = 0; i < vector_width; ++i)
      values[i] = value_to_quantize(problem, patch.batch, patch.row, patch.column + i);
    store_vector(values, problem.out.values, patch.batch, patch.row, patch.column);
  });
}

/// Clears the scales before the pass that measures, and turns their magnitudes into scales before the one that applies.
__global__ void prepare_scales(const __grid_constant__ QuantizeProblem problem, Extent extent, Pass next) {
  arch::allow_next_kernel();
  arch::wait_for_previous_kernel();
  for_each_index(extent, [&](std::int64_t column, std::int64_t row, std::int64_t batch) {
    auto& scale = problem.out.scales.at<float>(batch, row, column);
    scale = next == Pass::measure ? 0 : scale_of(problem, scale);
  });
}

/// With x's contiguous axis along its rows.
QuantizeProblem upright(QuantizeProblem problem) {
  if (problem.x.row_stride != 1 || problem.gated || problem.grouping.present()) return problem;
  std::swap(problem.rows, problem.columns);
  problem.x = problem.x.transposed();
  problem.out = problem.out.transposed();
  return problem;
}

bool loads_in_vectors(const QuantizeProblem& problem) {
  return moves_in_vectors(problem.x) && problem.columns % vector_width == 0;
}

/// The longest run of a tile that never crosses a block's edge.
int cell_of(const Blocking& blocking, std::int64_t extent) {
  if (blocking.block == 1) return 1;
  int cell = widest_cell;
  while (!blocking.uniform_over(cell, extent)) cell /= 2;
  return cell < vector_width ? 1 : cell;
}

QuantizePlan plan_of(const QuantizeProblem& problem) {
  const ScaledMatrix& out = problem.out;
  QuantizePlan plan{.cell_rows = problem.rows == 1 ? 1 : cell_of(out.rows, problem.rows),
                    .cell_columns = cell_of(out.columns, problem.columns),
                    .writes_down = out.values.row_stride == 1 && !problem.gated,
                    .block_rows = FastDivisor(static_cast<std::uint64_t>(out.rows.block)),
                    .block_columns = FastDivisor(static_cast<std::uint64_t>(out.columns.block))};
  plan.aligned = moves_in_vectors(plan.writes_down ? out.values.transposed() : out.values);
  if (ceil_div(problem.rows, plan.cell_rows) != out.rows.count(problem.rows) ||
      ceil_div(problem.columns, plan.cell_columns) != out.columns.count(problem.columns)) {
    plan.pass = Pass::measure;
  }
  return plan;
}

/// Why `quantize_tiles` cannot serve a problem that is upright; empty if it can.
std::string tiles_refusal(const QuantizeProblem& problem) {
  if (problem.gated || problem.grouping.present()) return "swiglu or groups are given, but neither may be";
  if (!loads_in_vectors(problem)) return "x must have contiguous, aligned lines that are a multiple of 8 long";
  const QuantizePlan plan = plan_of(problem);
  const auto is_line_or_tile = [](int cell) { return cell == 1 || cell == widest_cell; };
  if (plan.pass != Pass::only || !is_line_or_tile(plan.cell_rows) || !is_line_or_tile(plan.cell_columns)) {
    return "each side of a block must be 1 or 128";
  }
  const bool in_vectors = plan.aligned && (!plan.writes_down || problem.rows % vector_width == 0);
  return in_vectors ? "" : "an output must have contiguous, aligned lines that are a multiple of 8 long";
}

void run_in_tiles(const TileQuantizations& all, Stream stream) {
  const QuantizeProblem& first = all.problems[0];
  Launch shape = launch_over_patches<Square>({first.columns, first.rows, first.batches}, first.device,
                                             first.limits.max_sms, stream);
  shape.shared_bytes = shared_bytes_of<TileQuantizer<float>::Shared>();
  launch(first.x.type == DType::f32 ? quantize_tiles<float> : quantize_tiles<std::uint16_t>, shape, all);
}

class TunedQuantize final : public StreamingKernel<QuantizeProblem> {
 public:
  TunedQuantize()
      : StreamingKernel("sm80_quantize", Device::Kind::cuda,
                        "Vectors of eight, in one pass for powers of two up to 128x128 and two for other blocks; sm_80 "
                        "and later") {}

  [[nodiscard]] std::string refusal(const QuantizeProblem& given) const override {
    if (std::string reason = given.fp8_refusal(); !reason.empty()) return reason;
    if (given.x.type == DType::f64) return "x is f64, but it must be f32, f16 or bf16";
    const QuantizeProblem problem = upright(given);
    if (problem.grouping.present() && max(problem.rows, problem.batches) > INT32_MAX - group_alignment)
      return "the groups have too many rows";
    if (problem.grouping.alignment != 1 && problem.grouping.alignment < group_alignment) {
      return "the groups' alignment must be 1, or at least 128";
    }
    if (!problem.out.scales.present()) {
      return loads_in_vectors(problem) && moves_in_vectors(problem.out.values)
                 ? ""
                 : "x and out must have contiguous, aligned rows that are a multiple of 8 long";
    }
    const QuantizePlan plan = plan_of(problem);
    if (plan.cell_rows == 1 && plan.cell_columns == 1)
      return "blocks and their origin must be multiples of 8 along one axis";
    if (plan.pass != Pass::only && (problem.out.scales.type != DType::f32 || problem.grouping.present())) {
      return "blocks that take two passes need f32 scales, and no groups";
    }
    return {};
  }

  void run(const QuantizeProblem& given, const Schedule& /*schedule*/, const Resources& resources) const override {
    const QuantizeProblem problem = upright(given);
    problem.x.type == DType::f32 ? run_on<float>(problem, resources.stream)
                                 : run_on<std::uint16_t>(problem, resources.stream);
  }

 private:
  template <class Word>
  static void run_on(const QuantizeProblem& problem, Stream stream) {
    const Extent extent{problem.columns, problem.rows, problem.batches};
    if (!problem.out.scales.present()) {
      return launch(problem.has_rare_gate() ? gate_patches : round_patches<Word>,
                    launch_over_patches<Single>(extent, problem.device, problem.limits.max_sms, stream), problem);
    }
    const QuantizePlan plan = plan_of(problem);
    if (!loads_in_vectors(problem) || (problem.gated && plan.cell_rows > 1))
      return run_in<Word, Ragged>(problem, plan, stream);
    if (plan.cell_rows > 1 || plan.writes_down) {
      return tiles_refusal(problem).empty() ? run_in_tiles({{problem}, {plan}, 1}, stream)
                                            : run_in<Word, Square>(problem, plan, stream);
    }
    // A small problem waits for its slowest thread, and a large one for memory, which needs more loads in flight.
    const bool small = extent.volume() <= std::int64_t{gpu_info(problem.device.index).sm_count} * 1024 * vector_width;
    if (small || plan.cell_columns < widest_cell || problem.columns < Wide::width)
      return run_in<Word, Single>(problem, plan, stream);
    // SwiGLU has twice the loads.
    problem.gated ? run_in<Word, Wide, 3>(problem, plan, stream) : run_in<Word, Wide>(problem, plan, stream);
  }

  template <class Word, class Shape, int CtasPerSm = usual_ctas_per_sm<Word, Shape>>
  static void run_in(const QuantizeProblem& problem, QuantizePlan plan, Stream stream) {
    Launch shape = launch_over_patches<Shape>({problem.columns, problem.rows, problem.batches}, problem.device,
                                              problem.limits.max_sms, stream);
    shape.shared_bytes = Shape::rows > 1 ? shared_bytes_of<ColumnMaxima>() : 0;
    const auto kernel = quantize_patches<Word, Shape, CtasPerSm>;
    if (plan.pass == Pass::only) return launch(kernel, shape, problem, plan);

    const Extent blocks{problem.out.columns.count(problem.columns), problem.out.rows.count(problem.rows),
                        problem.batches};
    Launch over_scales = launch_covering(blocks, shape.stream);
    over_scales.dependent = shape.dependent;
    for (const Pass pass : {Pass::measure, Pass::apply}) {
      plan.pass = pass;
      launch(prepare_scales, over_scales, problem, blocks, pass);
      launch(kernel, shape, problem, plan);
    }
  }
};

class TunedQuantizeBoth final : public StreamingKernel<QuantizeBothProblem> {
 public:
  explicit TunedQuantizeBoth(const TunedQuantize& single)
      : StreamingKernel("sm80_quantize_both", Device::Kind::cuda, "Two outputs from one pass over x; sm_80 and later"),
        single_(single) {}

  [[nodiscard]] std::string refusal(const QuantizeBothProblem& problem) const override {
    for (const QuantizeProblem& given : problem.parts) {
      if (std::string reason = single_.refusal(given); !reason.empty()) return reason;
      if (std::string reason = tiles_refusal(upright(given)); !reason.empty()) return reason;
    }
    return {};
  }

  void run(const QuantizeBothProblem& problem, const Schedule& /*schedule*/,
           const Resources& resources) const override {
    const QuantizeProblem first = upright(problem.parts[0]), second = upright(problem.parts[1]);
    run_in_tiles({{first, second}, {plan_of(first), plan_of(second)}, 2}, resources.stream);
  }

 private:
  const TunedQuantize& single_;
};

}  // namespace

void add_gpu_quantize(Manifest& manifest) { manifest.add<TunedQuantizeBoth>(manifest.add<TunedQuantize>()); }

}  // namespace estoc::detail

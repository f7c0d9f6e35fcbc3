// A kernel for sm_80 that widens a weight's codes, as an entry of the manifest: what it refuses, its price, its launch.
#include <estoc/kernel/gemm/code_format.hpp>
#include <estoc/kernel/gemm/sm80/config.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "ops/gemm/cuda/kernel_arguments.hpp"
#include "ops/gemm/cuda/portable_gemm.hpp"

namespace estoc::detail {
namespace {

bool holds_negative_numbers(DType type) { return type == DType::s4 || type == DType::s8; }

std::string weight_refusal(const KernelProblem& problem) {
  const ScaledMatrix& b = problem.b;
  const GemmOperand weight = operand_b(problem, arch::Major::k);
  if (b.scattered != MatrixAxis::none) return "b has a group_index, but its groups must be contiguous";
  if (b.tensor_scale.row_stride != 0) return "b's tensor_scale changes along K, but it must not";
  if (b.shuffled == MatrixAxis::columns) return "b was prepacked along N, but it must be along K";
  // Only `prepack` sees to the NaN of e4m3.
  if (is_fp8(b.values.type) && b.shuffled == MatrixAxis::none) return "b is FP8, but it is not prepacked for Hopper";
  if (b.zeros.present() && holds_negative_numbers(b.zeros.type) != holds_negative_numbers(b.values.type)) {
    return "b's codes and zeros must both be signed or both be unsigned";
  }
  if ((b.values.row_stride != 1 && problem.k > 1) || !weight.as_stored().readable()) {
    return "b must be contiguous along K, with its address and strides multiples of 16 bytes";
  }
  return {};
}

std::string scales_refusal(const KernelProblem& problem) {
  if (!problem.a.is_values_and_scales()) return "a must have whole bytes, and no parts but its scales";
  if (!problem.scales_uniform_over(finest_group) || !problem.has_simple_blocks()) {
    return message("blocks of scales, and their origins, must be multiples of ", finest_group, " along K");
  }
  return {};
}

class Sm80WideningEntry final : public PortableGemm {
  static constexpr Sm80GemmConfig config = widening_config;

 public:
  explicit Sm80WideningEntry(const Sm80WideningInstance& instance)
      : PortableGemm(message("sm80_", instance.activations, "_w", instance.code_bits, "_", config.tile_m, "x",
                             config.tile_n, "_s", config.stages),
                     message("mma.sync on ", instance.activations, " by ", instance.code_bits, "-bit weights: ",
                             config.tile_m, "x", config.tile_n, "x", widening_tile_k, " tiles, ", config.stages,
                             " stages in ", ceil_div(instance.shared_bytes, 1024), " KiB, groups; sm_80 and later"),
                     {reinterpret_cast<const void*>(instance.kernel), config.threads(), instance.shared_bytes,
                      config.ctas_per_sm}),
        instance_(instance) {}

  [[nodiscard]] std::string refusal(const GemmProblem& given) const override {
    const KernelProblem problem(given);
    std::string reason = card_refusal(given.device);
    if (reason.empty())
      reason = problem.refusal({instance_.activations, instance_.activations}, config.tile_m, config.tile_n);
    if (reason.empty() && problem.k == 0) reason = "K is 0, but it must be at least 1";
    if (reason.empty() && problem.grouping.along_k()) reason = "the groups are along K, but they must be of rows";
    if (reason.empty()) reason = scales_refusal(problem);
    return reason.empty() ? weight_refusal(problem) : reason;
  }

  void run(const GemmProblem& given, const Schedule& schedule, const Resources& resources) const override {
    WorkspaceArena arena(resources.workspace);
    const SlicedGemm sliced(given, schedule.slices, arena);
    KernelProblem problem(sliced.first_step());
    copies(problem, arena).make(problem, resources.stream);

    int scale_depth = widening_tile_k;
    while (!problem.scales_uniform_over(scale_depth)) scale_depth /= 2;
    const GemmOperand weight = operand_b(problem, arch::Major::k);
    GemmOperand zeros = weight;
    zeros.matrix.scales = weight.matrix.zeros;
    constexpr int band_rows = 1024;
    const std::int64_t band = ceil_div(min(problem.typical().m, band_rows), config.tile_m);
    Sm80WideningParams params{{.a = problem.a.values,
                               .b = weight.as_stored().matrix.values,
                               .columns = static_cast<int>(problem.n),
                               .scale_depth = scale_depth,
                               .a_scales = scale_source(operand_a(problem, arch::Major::k), finest_group),
                               .b_scales = scale_source(weight, finest_group),
                               .grid = group_grid(problem, config.tile_m, config.tile_n, band),
                               .slices = k_slices(problem, schedule.slices, widening_tile_k),
                               .epilogue = epilogue_of(problem)},
                              scale_source(zeros, finest_group),
                              problem.b.values.type,
                              problem.b.scales.type,
                              problem.b.zeros.type,
                              problem.b.shuffled != MatrixAxis::none};
    params.grid.batches *= schedule.slices;
    const std::int64_t tiles = problem.most_tiles(config.tile_m, config.tile_n) * schedule.slices;
    launch(instance_.kernel, params, min(tiles, capacity(problem, gpu::usable(problem.device))), problem.device,
           resources.stream, false);
    sliced.finish(resources.stream);
  }

 private:
  [[nodiscard]] bool takes_operands_of(const GemmProblem& problem) const override {
    return problem.b.coded() && !problem.needs_preparing() &&
           size_in_bits(problem.b.values.type) == instance_.code_bits;
  }

  /// 8-bit activations are widened in a copy, which is small beside the weights when the rows are few.
  [[nodiscard]] OperandCopies copies(const KernelProblem& problem, WorkspaceArena& arena) const {
    return {problem, {{{instance_.activations, arch::Major::k}, {instance_.activations, arch::Major::k, true}}}, arena};
  }

  [[nodiscard]] std::vector<Schedule> schedules(const GemmProblem& given) const override {
    return sliced_schedules(given, KernelProblem(given).most_tiles(config.tile_m, config.tile_n), widening_tile_k);
  }

  [[nodiscard]] std::size_t scratch_bytes(const GemmProblem& given, const Schedule& /*schedule*/) const override {
    WorkspaceArena arena(nullptr);
    static_cast<void>(copies(KernelProblem(given), arena));
    return arena.used();
  }

  /// The busiest SM's K tiles, or else the memory.
  [[nodiscard]] double microseconds(const GemmProblem& given, const Schedule& schedule,
                                    const Pricing& pricing) const override {
    const CostCoefficients& c = pricing.coefficients;
    const KernelProblem problem(given);
    const GemmProblem dense = problem.typical();
    const std::int64_t tiles =
        dense.batches * schedule.slices * ceil_div(dense.m, config.tile_m) * ceil_div(dense.n, config.tile_n);
    const auto k_tiles = static_cast<double>(ceil_div(ceil_div(dense.k, widening_tile_k), schedule.slices));
    const double busiest = static_cast<double>(ceil_div(tiles, pricing.sms(dense))) *
                           (k_tiles * c.sm80_widening_per_k_tile + c.sm80_per_tile);
    const double memory = c.sm80_memory_slowdown * pricing.microseconds_to_move(least_traffic(dense).total());
    WorkspaceArena arena(nullptr);
    return c.sm80_launch_microseconds + bottleneck(c.body_sharpness, {pricing.microseconds_of(busiest), memory}) +
           copies(problem, arena).microseconds(pricing);
  }

  Sm80WideningInstance instance_;
};

}  // namespace

void add_sm80_widening_gemm(Manifest& manifest, const Sm80WideningInstance& instance) {
  manifest.add<Sm80WideningEntry>(instance);
}

}  // namespace estoc::detail

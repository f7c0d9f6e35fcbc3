// A kernel for sm_80 that widens a weight's codes, as an entry of the manifest: what it refuses, its price, its launch.
#include <estoc/kernel/gemm/code_format.hpp>
#include <estoc/kernel/gemm/sm80/config.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "ops/gemm/cuda/code_arithmetic.hpp"
#include "ops/gemm/cuda/sm80/multistage_gemm.hpp"

namespace estoc::detail {
namespace {

std::string weight_refusal(const KernelProblem& problem) {
  const ScaledMatrix& b = problem.b;
  const GemmOperand weight = operand_b(problem, arch::Major::k);
  if (b.scattered != MatrixAxis::none) return "b has a group_index, but its groups must be contiguous";
  if (b.tensor_scale.row_stride != 0) return "b's tensor_scale changes along K, but it must not";
  if (b.shuffled == MatrixAxis::columns) return "b was prepacked along N, but it must be along K";
  if (b.values.type == DType::e5m2) return "b is e5m2, but the only FP8 that it may be is e4m3";
  if (b.zeros.present() && is_signed_integer(b.zeros.type) != is_signed_integer(b.values.type)) {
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

class Sm80WideningEntry final : public MultistageGemm {
  static constexpr Sm80GemmConfig config = widening_config;

 public:
  explicit Sm80WideningEntry(const Sm80WideningInstance& instance)
      : MultistageGemm(message("sm80_", instance.activations, "_w", instance.code_bits, "_", config.tile_m, "x",
                               config.tile_n, "_s", config.stages),
                       message("mma.sync on ", instance.activations, " by ", instance.code_bits, "-bit weights: ",
                               config.tile_m, "x", config.tile_n, "x", widening_tile_k, " tiles, ", config.stages,
                               " stages in ", ceil_div(instance.shared_bytes, 1024), " KiB, groups; sm_80 and later"),
                       {reinterpret_cast<const void*>(instance.kernel), config.threads(), instance.shared_bytes,
                        config.ctas_per_sm},
                       config, widening_tile_k),
        instance_(instance) {}

  [[nodiscard]] std::string refusal(const GemmProblem& given) const override {
    const KernelProblem problem(given);
    std::string reason = card_refusal(given.device);
    if (reason.empty())
      reason = problem.refusal({instance_.activations, instance_.activations}, config.tile_m, config.tile_n);
    if (reason.empty() && problem.k == 0) reason = "K is 0, but it must be at least 1";
    if (reason.empty() && problem.grouping.along_k()) reason = "the groups are along K, but they must be of rows";
    if (reason.empty()) reason = scales_refusal(problem);
    if (reason.empty() && problem.limits.batch_invariant && (is_prepacked_for_wgmma(problem) || !given.b.coded())) {
      reason = "batch_invariant is set, and the kernels for more rows would round differently";
    }
    return reason.empty() ? weight_refusal(problem) : reason;
  }

  void run(const GemmProblem& given, const Schedule& schedule, const Resources& resources) const override {
    WorkspaceArena arena(resources.workspace);
    const SlicedGemm sliced(given, schedule.slices, arena);
    KernelProblem problem(sliced.first_step());
    copies(problem, arena).make(problem, resources.stream);

    const GemmOperand weight = operand_b(problem, arch::Major::k);
    GemmOperand zeros = weight;
    zeros.matrix.scales = weight.matrix.zeros;
    const Sm80WideningParams params{{.a = problem.a.values,
                                     .b = weight.as_stored().matrix.values,
                                     .scale_depth = scale_depth(problem),
                                     .a_scales = scale_source(operand_a(problem, arch::Major::k), finest_group),
                                     .b_scales = scale_source(weight, finest_group)},
                                    scale_source(zeros, finest_group),
                                    problem.b.values.type,
                                    problem.b.scales.type,
                                    problem.b.zeros.type,
                                    problem.b.shuffled != MatrixAxis::none,
                                    problem.b.for_fp8};
    launch_tiles(instance_.kernel, params, problem, schedule.slices, resources.stream);
    sliced.finish(resources.stream);
  }

 private:
  [[nodiscard]] bool takes_operands_of(const GemmProblem& problem) const override {
    const bool fp8_weights = problem.b.values.type == DType::e4m3 && problem.a.values.type == instance_.activations;
    return (problem.b.coded() || fp8_weights) && !problem.needs_preparing() && !problem.b.sorted &&
           size_in_bits(problem.b.values.type) == instance_.code_bits;
  }

  /// 8-bit activations are widened in a copy, which is small beside the weights when the rows are few.
  [[nodiscard]] OperandCopies copies(const KernelProblem& problem, WorkspaceArena& arena) const {
    return {problem, {{{instance_.activations, arch::Major::k}, {instance_.activations, arch::Major::k, true}}}, arena};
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

const GemmKernel& add_sm80_widening_gemm(Manifest& manifest, const Sm80WideningInstance& instance) {
  return manifest.add<Sm80WideningEntry>(instance);
}

}  // namespace estoc::detail

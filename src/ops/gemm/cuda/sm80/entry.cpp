// A kernel for sm_80 and later as an entry of the manifest: what it refuses, its price, and its launch.
#include <estoc/kernel/gemm/sm80/config.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "ops/gemm/cuda/sm80/multistage_gemm.hpp"

namespace estoc::detail {
namespace {

Arithmetic arithmetic_of(const Sm80GemmConfig& config) { return {config.a, config.b, config.tf32}; }

int least_capability(const Sm80GemmConfig& config) { return is_fp8(config.a) && !config.widens ? 89 : 80; }

std::string name_of(const Sm80GemmConfig& config) {
  return message("sm", least_capability(config), "_", arithmetic_of(config).name("_"), "_", config.tile_m, "x",
                 config.tile_n, "_s", config.stages, config.a_major == arch::Major::mn ? "_am" : "",
                 config.b_major == arch::Major::mn ? "_bn" : "", config.scaled && !is_fp8(config.a) ? "_scaled" : "");
}

std::string description_of(const Sm80Instance& instance) {
  const Sm80GemmConfig& config = instance.config;
  return message(config.uses_fp32_units() ? "FP32 units" : "mma.sync", " on ", arithmetic_of(config).name(),
                 config.widens ? " widened to f16" : "", config.scaled ? " with block scales" : "", ": ", config.tile_m,
                 "x", config.tile_n, "x", config.tile_k(), " tiles, ", config.stages, " stages in ",
                 ceil_div(instance.shared_bytes, 1024), " KiB",
                 config.a_major == arch::Major::mn ? ", column-major A" : "",
                 config.b_major == arch::Major::mn ? ", row-major B" : "", ", groups; sm_", least_capability(config),
                 " and later");
}

class Sm80GemmEntry final : public MultistageGemm {
 public:
  explicit Sm80GemmEntry(const Sm80Instance& instance)
      : MultistageGemm(name_of(instance.config), description_of(instance),
                       {reinterpret_cast<const void*>(instance.kernel), instance.config.threads(),
                        instance.shared_bytes, instance.config.ctas_per_sm, least_capability(instance.config)},
                       instance.config, instance.config.tile_k()),
        instance_(instance) {}

  [[nodiscard]] std::string refusal(const GemmProblem& given) const override {
    const Sm80GemmConfig& config = instance_.config;
    if (std::string reason = card_refusal(given.device); !reason.empty()) return reason;
    const KernelProblem problem(given);
    if (std::string reason = problem.refusal(arithmetic_of(config), config.tile_m, config.tile_n); !reason.empty())
      return reason;
    if (size_of(config.a) == 2 && problem.scaled() != config.scaled) {
      return config.scaled ? "the operands have no scales, but they must" : "an operand has scales, but neither may";
    }
    if (config.a_major == arch::Major::mn && problem.grouping.present() && problem.grouping.kind == GroupKind::ends) {
      return "the groups may start at any row, but a column-major A must start at multiples of 16 bytes";
    }
    // Any other operand that needs a copy might as well have a K-major one.
    if (!config.uses_fp32_units() && config.b_major == arch::Major::mn &&
        !operand_b(problem, config.b_major).readable()) {
      return "b must be contiguous along N, with its address and strides multiples of 16 bytes";
    }
    if (least_capability(config) > 80 && problem.limits.batch_invariant) {
      return "batch_invariant is set, and the kernels that widen FP8 would round differently";
    }
    return {};
  }

  void run(const GemmProblem& given, const Schedule& schedule, const Resources& resources) const override {
    const Sm80GemmConfig& config = instance_.config;
    WorkspaceArena arena(resources.workspace);
    const SlicedGemm sliced(given, schedule.slices, arena);
    KernelProblem problem(sliced.first_step());
    OperandCopies(problem, formats_of(config), arena).make(problem, resources.stream);

    const GemmOperand a = operand_a(problem, config.a_major);
    const GemmOperand b = operand_b(problem, config.b_major);
    Sm80GemmParams params{.a = a.matrix.values, .b = b.matrix.values, .scale_depth = config.tile_k()};
    if (config.scaled) {
      params.scale_depth = scale_depth(problem);
      params.a_scales = scale_source(a, Sm80GemmConfig::scale_depth);
      params.b_scales = scale_source(b, Sm80GemmConfig::scale_depth);
    }
    launch_tiles(instance_.kernel, params, problem, schedule.slices, resources.stream);
    sliced.finish(resources.stream);
  }

 private:
  [[nodiscard]] std::size_t scratch_bytes(const GemmProblem& given, const Schedule& /*schedule*/) const override {
    WorkspaceArena arena(nullptr);
    const OperandCopies copies(KernelProblem(given), formats_of(instance_.config), arena);
    return arena.used();
  }

  [[nodiscard]] double microseconds(const GemmProblem& given, const Schedule& schedule,
                                    const Pricing& pricing) const override {
    const KernelProblem problem(given);
    WorkspaceArena arena(nullptr);
    return kernel_microseconds(problem.typical(), schedule.slices, pricing) * rescaling(problem) +
           OperandCopies(problem, formats_of(instance_.config), arena).microseconds(pricing);
  }

  /// The slowdown from scales that change within 128 of K. It was measured for 32, and is a guess for 64.
  [[nodiscard]] double rescaling(const KernelProblem& problem) const {
    if (!instance_.config.scaled || problem.scales_uniform_over(128)) return 1;
    return problem.scales_uniform_over(64) ? 2 : 3;
  }

  /// The clocks in which an SM's units multiply one K tile.
  [[nodiscard]] double unit_clocks(const Pricing& pricing) const {
    const Sm80GemmConfig& config = instance_.config;
    const CostCoefficients& c = pricing.coefficients;
    const double slowdown = config.a == DType::f64             ? c.sm80_f64_slowdown
                            : !config.uses_fp32_units()        ? c.sm80_mma_slowdown
                            : config.a_major == arch::Major::k ? c.sm80_k_major_fp32_slowdown
                                                               : c.sm80_fp32_slowdown;
    const Arithmetic multiplied = config.widens ? Arithmetic{DType::f16, DType::f16} : arithmetic_of(config);
    return slowdown * (config.scaled ? c.sm80_scaled_slowdown : 1) * config.tile_m * config.tile_n * config.tile_k() /
           products_per_clock(multiplied, pricing.gpu.compute_capability);
  }

  /// The busiest SM's tiles, each limited by its units, by shared memory, or by what L2 delivers.
  [[nodiscard]] double kernel_microseconds(const GemmProblem& problem, int slices, const Pricing& pricing) const {
    const Sm80GemmConfig& config = instance_.config;
    const CostCoefficients& c = pricing.coefficients;
    const std::int64_t matrices = problem.batches * slices;
    const std::int64_t tiles = matrices * ceil_div(problem.m, config.tile_m) * ceil_div(problem.n, config.tile_n);
    const double fragment_rows = config.warps_m * config.warps_n * (config.warp_m() + config.warp_n());
    const auto rows = static_cast<double>(min(config.tile_m, problem.m) + min(config.tile_n, problem.n));
    const double intake = c.sm80_per_loaded_row * rows;
    const double per_fragment_row = config.uses_fp32_units() ? c.sm80_per_fp32_fragment_row : c.sm80_per_fragment_row;
    const double stage = max(unit_clocks(pricing) + per_fragment_row * fragment_rows, intake) + c.sm80_per_barrier;
    const auto k_tiles = static_cast<double>(ceil_div(ceil_div(problem.k, config.tile_k()), slices));
    const double per_stored = c.sm80_per_stored + (problem.n % 2 == 0 ? 0 : c.sm80_per_single_stored);
    const double tile = k_tiles * stage + per_stored * config.tile_m * config.tile_n + c.sm80_per_tile;
    const auto per_sm = static_cast<double>(ceil_div(tiles, pricing.sms(problem)));
    const double latency = std::ceil(per_sm / ctas_per_sm(problem, pricing.gpu)) * k_tiles * c.sm80_k_tile_latency;
    const double l2 = per_sm * k_tiles * rows * Sm80GemmConfig::depth_bytes / c.sm80_l2_bytes_per_clock;
    const double busiest =
        bottleneck(c.body_sharpness, {per_sm * tile, latency, l2}) + c.sm80_per_batch * static_cast<double>(matrices);
    const Traffic traffic = least_traffic(problem);
    const double split = c.sm80_split_sector_slowdown * split_sectors(problem.d, 8) * traffic.d;
    const double memory = c.sm80_memory_slowdown * pricing.microseconds_to_move(traffic.total() + split);
    return c.sm80_launch_microseconds + bottleneck(c.body_sharpness, {pricing.microseconds_of(busiest), memory});
  }

  Sm80Instance instance_;
};

}  // namespace

void add_sm80_gemm(Manifest& manifest, const Sm80Instance& instance) { manifest.add<Sm80GemmEntry>(instance); }

}  // namespace estoc::detail

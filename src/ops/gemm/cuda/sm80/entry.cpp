// A kernel for sm_80 and later as an entry of the manifest: what it refuses, its price, and its launch.
#include <estoc/kernel/gemm/sm80/config.hpp>
#include <estoc/tile/launch.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cuda/once_per.hpp"
#include "ops/gemm/cuda/kernel_arguments.hpp"
#include "ops/gemm/kernel.hpp"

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

/// What one SM multiplies in a clock: the makers' figures, but for Hopper, where mma.sync is well short of wgmma.
double products_per_clock(const Sm80GemmConfig& config, int capability) {
  const bool data_centre = capability == 80 || capability / 10 == 9 || capability == 100;
  if (config.a == DType::f64) return !data_centre ? 2 : capability / 10 == 9 ? 128 : 64;
  if (config.uses_fp32_units()) return (capability == 80 ? 64 : 128) * (config.a_major == arch::Major::k ? 0.65 : 0.85);
  const double halves = !data_centre ? 512 : capability == 80 ? 1024 : 2400;
  return (config.widens ? halves : halves * 2 / size_of(config.a)) * (config.scaled ? 0.6 : 1);
}

class Sm80GemmEntry final : public GemmKernel {
 public:
  explicit Sm80GemmEntry(const Sm80Instance& instance)
      : GemmKernel(name_of(instance.config), Device::Kind::cuda, description_of(instance), Family::portable),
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
    // A 16-bit operand that needs a copy might as well have a K-major one.
    if (!config.uses_fp32_units() && config.b_major == arch::Major::mn &&
        !operand_b(problem, config.b_major).readable()) {
      return "b must be contiguous along N, with its address and strides multiples of 16 bytes";
    }
    if (least_capability(config) > 80 && problem.limits.batch_invariant) {
      return "batch_invariant is set, and the kernels that widen FP8 would round differently";
    }
    return {};
  }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& given) const override {
    const KernelProblem problem(given);
    const GpuInfo& gpu = gpu::usable(problem.device);
    WorkspaceArena arena(nullptr);
    const OperandCopies copies(problem, formats_of(instance_.config), arena);
    return {{.microseconds = microseconds(problem.typical(), gpu) * rescaling(problem) + copies.microseconds(gpu),
             .workspace_bytes = arena.used()}};
  }

  void run(const GemmProblem& given, const Schedule& /*schedule*/, const Resources& resources) const override {
    const Sm80GemmConfig& config = instance_.config;
    KernelProblem problem(given);
    WorkspaceArena arena(resources.workspace);
    OperandCopies(problem, formats_of(config), arena).make(problem, resources.stream);

    int scale_depth = config.tile_k();
    while (config.scaled && !problem.scales_uniform_over(scale_depth)) scale_depth /= 2;
    const GemmOperand a = operand_a(problem, config.a_major);
    const GemmOperand b = operand_b(problem, config.b_major);
    constexpr int band_rows = 1024;
    const std::int64_t band = ceil_div(min(problem.typical().m, band_rows), config.tile_m);
    const Sm80GemmParams params{
        .a = a.matrix.values,
        .b = b.matrix.values,
        .columns = static_cast<int>(problem.n),
        .scale_depth = scale_depth,
        .a_scales = config.scaled ? scale_source(a, Sm80GemmConfig::scale_depth) : ScaleSource{},
        .b_scales = config.scaled ? scale_source(b, Sm80GemmConfig::scale_depth) : ScaleSource{},
        .grid = group_grid(problem, config.tile_m, config.tile_n, band),
        .epilogue = epilogue_of(problem)};
    const std::int64_t blocks = min(problem.most_tiles(config.tile_m, config.tile_n), capacity(problem));
    const Launch shape{.grid = {static_cast<unsigned>(blocks)},
                       .block = {static_cast<unsigned>(config.threads())},
                       .shared_bytes = instance_.shared_bytes,
                       .stream = static_cast<cudaStream_t>(resources.stream)};
    preload(problem.device);
    launch_prepared(instance_.kernel, shape, params);
  }

  void preload(Device device) const override {
    prepared_.get(gpu::DeviceScope(device).context(), [&] {
      if (!card_refusal(device).empty()) return false;
      check_cuda(cudaFuncSetAttribute(reinterpret_cast<const void*>(instance_.kernel),
                                      cudaFuncAttributeMaxDynamicSharedMemorySize, instance_.shared_bytes),
                 "opting in to shared memory");
      return true;
    });
  }

 private:
  [[nodiscard]] std::string card_refusal(Device device) const {
    const Sm80GemmConfig& config = instance_.config;
    const GpuInfo& gpu = gpu_info(device.index);
    if (gpu.compute_capability < least_capability(config)) {
      return message("the GPU is sm_", gpu.compute_capability, ", but it must be sm_", least_capability(config),
                     " or later");
    }
    if (gpu.shared_bytes_per_block < instance_.shared_bytes) {
      return message("a block can have ", gpu.shared_bytes_per_block, " bytes of shared memory, but it needs ",
                     instance_.shared_bytes);
    }
    return {};
  }

  /// CTAs that run at once. They spread over the SMs before they double up, so a limit on SMs is a limit on CTAs.
  [[nodiscard]] std::int64_t capacity(const GemmProblem& problem) const {
    const GpuInfo& gpu = gpu::usable(problem.device);
    constexpr int reserved = 1024;  // The driver's, in each block.
    const std::int64_t per_sm =
        min(instance_.config.ctas_per_sm, gpu.shared_bytes_per_sm / (instance_.shared_bytes + reserved));
    const int limit = problem.limits.max_sms;
    return limit > 0 && limit < gpu.sm_count ? limit : gpu.sm_count * max(per_sm, 1);
  }

  /// The slowdown from scales that change within 128 of K. It was measured for 32, and is a guess for 64.
  [[nodiscard]] double rescaling(const KernelProblem& problem) const {
    if (!instance_.config.scaled || problem.scales_uniform_over(128)) return 1;
    return problem.scales_uniform_over(64) ? 2 : 3;
  }

  /// The busiest SM's tiles, each limited by its units, by shared memory, or by what L2 delivers.
  [[nodiscard]] double microseconds(const GemmProblem& problem, const GpuInfo& gpu) const {
    const Sm80GemmConfig& config = instance_.config;
    const auto tiles = problem.batches * ceil_div(problem.m, config.tile_m) * ceil_div(problem.n, config.tile_n);
    const double units =
        config.tile_m * config.tile_n * config.tile_k() / products_per_clock(config, gpu.compute_capability);
    // These are in SM clocks, and are estimates: only an H100 has checked them.
    constexpr double per_fragment_row = 0.5, per_loaded_row = 5, per_barrier = 150;
    constexpr double per_stored_element = 0.15, per_tile = 1500;
    const double fragment_rows = config.warps_m * config.warps_n * (config.warp_m() + config.warp_n());
    const double intake =
        per_loaded_row * static_cast<double>(min(config.tile_m, problem.m) + min(config.tile_n, problem.n));
    const double stage = max(units + per_fragment_row * fragment_rows, intake) + per_barrier;
    const double tile = static_cast<double>(ceil_div(problem.k, config.tile_k())) * stage +
                        per_stored_element * config.tile_m * config.tile_n + per_tile;
    const double busiest = static_cast<double>(ceil_div(tiles, min(capacity(problem), gpu.sm_count))) * tile;
    const auto elements =
        static_cast<double>(problem.batches * (problem.m + problem.n)) * static_cast<double>(problem.k);
    constexpr double launch_microseconds = 3, clock_under_load = 0.9;
    constexpr double memory_slowdown = 1.6;  // At its best it streams at two thirds of the speed that TMA does.
    return launch_microseconds +
           max(busiest / (clock_under_load * 1e-6 * gpu.clock_hertz),
               memory_slowdown * 1e6 * elements * size_of(config.a) / gpu.memory_bytes_per_second);
  }

  Sm80Instance instance_;
  mutable PerContext<bool> prepared_;
};

}  // namespace

void add_sm80_gemm(Manifest& manifest, const Sm80Instance& instance) { manifest.add<Sm80GemmEntry>(instance); }

}  // namespace estoc::detail

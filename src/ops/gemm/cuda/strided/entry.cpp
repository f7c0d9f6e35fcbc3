// A strided GEMM kernel as an entry of the manifest: what it refuses, its price, and its launch.
#include <estoc/kernel/gemm/strided/config.hpp>
#include <estoc/tile/block_swizzle.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cuda/pdl.hpp"
#include "ops/gemm/cuda/kernel_arguments.hpp"
#include "ops/gemm/cuda/portable_gemm.hpp"

namespace estoc::detail {
namespace {

Arithmetic arithmetic_of(const StridedGemmConfig& config) { return {config.type, config.type, config.tf32}; }

bool stores_down(const GemmProblem& problem) {
  return problem.n == 1 || (problem.m > 1 && std::abs(problem.d.row_stride) < std::abs(problem.d.column_stride));
}

bool stores_fours(const GemmProblem& problem) {
  const Matrix& d = problem.d;
  const auto bytes = static_cast<std::uintptr_t>(min(4 * size_of(d.type), 16));
  return d.column_stride == 1 && (problem.n | d.row_stride | d.batch_stride) % 4 == 0 &&
         reinterpret_cast<std::uintptr_t>(d.data) % bytes == 0;
}

Walk walk_of(GemmOperand operand, const StridedGemmConfig& config) {
  const Matrix& matrix = operand.matrix.values;
  const bool along_k =
      operand.extent == 1 || (operand.depth > 1 && std::abs(matrix.column_stride) < std::abs(matrix.row_stride));
  operand.major = along_k ? arch::Major::k : arch::Major::mn;
  return {along_k, operand.readable() && !(along_k && config.uses_fp32_units())};
}

class StridedGemm final : public PortableGemm {
 public:
  explicit StridedGemm(const StridedInstance& instance) : StridedGemm(instance, instance.config) {}

  [[nodiscard]] std::string refusal(const GemmProblem& given) const override {
    if (std::string reason = card_refusal(given.device); !reason.empty()) return reason;
    const int side = min(config().tile_m, config().tile_n);
    return in_place_refusal(given, arithmetic_of(config()), side, side);
  }

  void run(const GemmProblem& given, const Schedule& schedule, const Resources& resources) const override {
    WorkspaceArena arena(resources.workspace);
    const SlicedGemm sliced(given, schedule.slices, arena);
    const KernelProblem problem = in_kernel_terms(sliced.first_step());
    const GemmOperand a = operand_a(problem, arch::Major::k);
    const GemmOperand b = operand_b(problem, arch::Major::k);
    const std::int64_t tile_rows = ceil_div(problem.m, config().tile_m);
    constexpr int band_rows = 1024;
    const BandedSwizzle tiles(tile_rows, ceil_div(problem.n, config().tile_n),
                              min(tile_rows, band_rows / config().tile_m));
    const GpuInfo& gpu = gpu::usable(problem.device);
    const std::int64_t work = tiles.size() * problem.batches * schedule.slices;
    const StridedGemmParams params{
        .a = strided_operand(a),
        .b = strided_operand(b),
        .a_walk = walk_of(a, config()),
        .b_walk = walk_of(b, config()),
        .in_f16 = config().type == DType::f16,
        .b_is_one_tile =
            problem.n <= config().tile_n && problem.k <= config().tile_k && problem.b.values.batch_stride == 0,
        .stores_down = stores_down(problem),
        .stores_fours = stores_fours(problem),
        // The next kernel's CTAs would otherwise double up on the SMs that have most room while this one runs.
        .starts_next_early = schedule.slices > 1 || 2 * work <= gpu.sm_count || work >= capacity(problem, gpu),
        .slices = k_slices(problem, schedule.slices, config().tile_k),
        .rasterization = {tiles, problem.batches * schedule.slices},
        .epilogue = epilogue_of(problem)};
    launch(instance_.kernel, params, grid_for(problem, work, gpu), problem.device, resources.stream,
           supports_pdl(problem.device));
    sliced.finish(resources.stream);
  }

 private:
  StridedGemm(const StridedInstance& instance, const StridedGemmConfig& config)
      : PortableGemm(message("sm80_", arithmetic_of(config).name(), "_", config.tile_m, "x", config.tile_n, "_s",
                             config.stages, "_strided"),
                     message(config.uses_fp32_units() ? "FP32 units" : "mma.sync", " on ", arithmetic_of(config).name(),
                             " of any strides, with no copy: ", config.tile_m, "x", config.tile_n, "x", config.tile_k,
                             " tiles, ", config.stages, " stages in ", ceil_div(instance.shared_bytes, 1024),
                             " KiB; sm_80 and later"),
                     {reinterpret_cast<const void*>(instance.kernel), config.threads(), instance.shared_bytes,
                      config.ctas_per_sm}),
        instance_(instance) {}

  [[nodiscard]] const StridedGemmConfig& config() const { return instance_.config; }

  /// If D is thin, its long side goes along the tile's, and only a thin B can stay in shared memory. Otherwise D's
  /// rows are made contiguous, since stores down its columns come in short runs.
  [[nodiscard]] KernelProblem in_kernel_terms(const GemmProblem& given) const {
    KernelProblem problem(given);
    const bool thin = min(problem.m, problem.n) <= config().tile_n;
    if (thin ? problem.n > problem.m : is_column_major(problem.d)) problem.transpose();
    return problem;
  }

  /// Persistent CTAs drift apart. If neighbouring tiles share sectors, half of one then leaves L2 before the other half
  /// comes, and memory must be read to write it. CTAs with only two tiles stay in step, since they start in order.
  [[nodiscard]] std::int64_t grid_for(const GemmProblem& problem, std::int64_t work, const GpuInfo& gpu) const {
    const std::int64_t wave = capacity(problem, gpu);
    const bool keeps_in_step = split_sectors(problem.d, config().tile_n) > 0 && !limits_sms(problem, gpu) &&
                               least_traffic(problem).d > static_cast<double>(gpu.l2_bytes);
    return min(work, keeps_in_step ? ceil_div(work, 2 * wave) * wave : wave);
  }

  [[nodiscard]] std::vector<Schedule> schedules(const GemmProblem& given) const override {
    return sliced_schedules(given, in_kernel_terms(given).most_tiles(config().tile_m, config().tile_n),
                            config().tile_k);
  }

  /// The busiest SM's tiles, limited by the instructions of them all, by one CTA's latency, by L2 or by memory.
  [[nodiscard]] double microseconds(const GemmProblem& given, const Schedule& schedule,
                                    const Pricing& pricing) const override {
    const CostCoefficients& c = pricing.coefficients;
    const KernelProblem problem = in_kernel_terms(given);
    const auto real = [](std::int64_t count) { return static_cast<double>(count); };
    const double bytes = size_of(config().type);
    const double tile_rows = real(ceil_div(problem.m, config().tile_m));
    const double tile_columns = real(ceil_div(problem.n, config().tile_n));
    const double work = tile_rows * tile_columns * real(problem.batches * schedule.slices);
    const std::int64_t slice_depth = min(k_slices(problem, schedule.slices, config().tile_k).slice_depth, problem.k);
    const double depth = real(round_up(slice_depth, config().step_depth()));
    const double k_tiles = real(ceil_div(slice_depth, config().tile_k));
    const double rows = real(problem.m) / tile_rows, columns = real(problem.n) / tile_columns;
    const double warps =
        real(ceil_div(problem.m, config().warp_m) * ceil_div(problem.n, config().warp_n)) / (tile_rows * tile_columns);

    const double unit = config().uses_fp32_units()
                            ? (config().warp_m > 32 ? c.strided_wide_fp32_slowdown : c.strided_fp32_slowdown)
                        : bytes == 8 ? c.strided_f64_slowdown
                                     : c.strided_mma_slowdown;
    const double fragment = config().uses_fp32_units() ? c.strided_per_fp32_fragment
                            : bytes == 2               ? c.strided_per_half_fragment
                                                       : c.strided_per_fragment_byte * bytes;
    const double products = warps * depth *
                            (unit * config().warp_m * config().warp_n /
                                 products_per_clock(arithmetic_of(config()), pricing.gpu.compute_capability) +
                             fragment * (config().warp_m + config().warp_n));
    double loads = c.strided_per_k_tile * k_tiles * config().warps();
    double latency = c.strided_load_latency / (config().stages - 1);
    double memory =
        least_traffic(problem).d * (c.strided_store_slowdown + c.strided_split_sector_slowdown *
                                                                   split_sectors(problem.d, min(config().warp_n, 32)));
    const auto add_operand = [&](const GemmOperand& operand, double inside, int tile, double traffic) {
      const Walk walk = walk_of(operand, config());
      const double per_element = bytes == 2                                   ? c.strided_per_half
                                 : walk.along_k && config().uses_fp32_units() ? c.strided_per_transposed
                                                                              : c.strided_per_element;
      loads += walk.vectors ? c.strided_per_vector_byte * bytes *
                                  (inside * depth + c.strided_idle_vector * tile * k_tiles * config().tile_k)
                            : per_element * (inside * depth + c.strided_idle_copy * tile * k_tiles * config().tile_k);
      if (!walk.vectors && bytes == 2) latency += c.strided_blocking_latency;
      memory += traffic * (walk.vectors ? c.strided_memory_slowdown
                           : bytes == 2 ? c.strided_half_memory_slowdown
                                        : c.strided_element_memory_slowdown);
    };
    add_operand(operand_a(problem, arch::Major::k), rows, config().tile_m, least_traffic(problem).a);
    add_operand(operand_b(problem, arch::Major::k), columns, config().tile_n, least_traffic(problem).b);
    const double store = (stores_fours(problem)  ? c.strided_per_stored_in_fours
                          : stores_down(problem) ? c.strided_per_stored_down
                                                 : c.strided_per_stored) *
                             rows * columns +
                         c.strided_per_stored_row * rows * std::ceil(columns / 32) + c.strided_per_warp * warps +
                         c.strided_per_tile * config().warps();
    const double tile = products + loads + store;

    const double even_share = std::ceil(work / pricing.sms(problem));
    const double resident = ctas_per_sm(problem, pricing.gpu);
    const double waves = std::ceil(even_share / resident);
    // A last wave that is not full goes to the first CTAs, and those may share their SMs.
    const double crowding =
        waves > 1 ? c.strided_last_wave_crowding : c.strided_only_wave_crowding * min(work / pricing.sms(problem), 1);
    const double per_sm = even_share + crowding * (waves * resident - even_share);
    const double lone_tile = tile * (c.strided_lone_slowdown + c.strided_lone_warp_slowdown / std::ceil(warps));
    const double l2 = per_sm * (rows + columns) * depth * bytes / c.strided_l2_bytes_per_clock;
    const double clocks =
        bottleneck(c.strided_sharpness, {per_sm * tile, waves * lone_tile, waves * k_tiles * latency, l2});
    return c.strided_launch_microseconds +
           bottleneck(c.strided_sharpness, {pricing.microseconds_of(clocks), pricing.microseconds_to_move(memory)});
  }

  StridedInstance instance_;
};

}  // namespace

void add_strided_gemm(Manifest& manifest, StridedInstance instance) {
  manifest.add<StridedGemm>(instance);
  if (instance.config.type != DType::bf16) return;
  instance.config.type = DType::f16;
  manifest.add<StridedGemm>(instance);
}

}  // namespace estoc::detail

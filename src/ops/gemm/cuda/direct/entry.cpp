// A direct GEMM kernel as an entry of the manifest: what it refuses, its price, and its launch.
#include <estoc/numeric/fast_divisor.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cuda/pdl.hpp"
#include "ops/gemm/cuda/direct/mapping.hpp"
#include "ops/gemm/cuda/kernel_arguments.hpp"
#include "ops/gemm/cuda/portable_gemm.hpp"

namespace estoc::detail {
namespace {

class DirectGemm final : public PortableGemm {
 public:
  explicit DirectGemm(const DirectInstance& instance) : DirectGemm(instance, instance.config) {}

  [[nodiscard]] std::string refusal(const GemmProblem& given) const override {
    if (std::string reason = card_refusal(given.device); !reason.empty()) return reason;
    // Where tf32 is allowed, so is all of FP32's precision.
    GemmProblem exact = given;
    exact.math = Math::ieee;
    std::string reason = in_place_refusal(exact, {config().type, config().type}, 1, 1);
    constexpr std::int64_t widest = 16, most_products = 1 << 22;
    if (reason.empty() && min(min(given.m, given.n), given.k) > widest && given.m * given.n > most_products / given.k) {
      reason = message("the problem is ", Dims{given.m, given.n, given.k}, ", but one extent must be at most ", widest,
                       ", or else their product at most ", most_products);
    }
    return reason;
  }

  void run(const GemmProblem& given, const Schedule& schedule, const Resources& resources) const override {
    WorkspaceArena arena(resources.workspace);
    const SlicedGemm sliced(given, schedule.slices, arena);
    const KernelProblem problem = in_kernel_terms(sliced.first_step());
    const DirectMapping mapping(problem, config(), schedule.split, schedule.slices);
    const auto divisor = [](std::int64_t count) { return FastDivisor(static_cast<std::uint32_t>(count)); };
    const std::int64_t ctas = mapping.ctas_per_slice() * schedule.slices;
    const DirectGemmParams params{
        .a = strided_operand(operand_a(problem, arch::Major::k)),
        .b = strided_operand(operand_b(problem, arch::Major::k)),
        .slices = k_slices(problem, schedule.slices, round_depth(schedule.split)),
        .lanes = mapping.lanes,
        .patches = static_cast<std::uint32_t>(mapping.patches),
        .ctas = static_cast<std::uint32_t>(ctas),
        .ctas_per_slice = divisor(mapping.ctas_per_slice()),
        .patches_per_matrix = divisor(mapping.row_patches * mapping.column_patches),
        .patches_per_line = divisor(mapping.follows_rows ? mapping.row_patches : mapping.column_patches),
        .follows_rows = mapping.follows_rows,
        .row_step = static_cast<int>(mapping.row_patches),
        .column_step = static_cast<int>(mapping.column_patches),
        .epilogue = epilogue_of(problem)};
    launch(instance_.kernel, params, min(ctas, capacity(problem, gpu::usable(problem.device))), problem.device,
           resources.stream, supports_pdl(problem.device));
    sliced.finish(resources.stream);
  }

 private:
  DirectGemm(const DirectInstance& instance, const DirectGemmConfig& config)
      : PortableGemm(message("sm80_", config.type, "_", config.rows, "x", config.columns, "_direct"),
                     message("Scalar multiply-adds on thin or tiny problems in ", config.type, ", of any strides: ",
                             config.rows, "x", config.columns, " of D in each thread, split-K; sm_80 and later"),
                     {reinterpret_cast<const void*>(instance.kernel), KLanes::threads, instance.shared_bytes,
                      config.ctas_per_sm}),
        instance_(instance) {}

  [[nodiscard]] const DirectGemmConfig& config() const { return instance_.config; }
  /// What so many lanes load together.
  [[nodiscard]] int round_depth(int lanes) const { return lanes * config().unroll; }

  /// The long side of a patch goes along the long side of D.
  [[nodiscard]] static KernelProblem in_kernel_terms(const GemmProblem& given) {
    KernelProblem problem(given);
    if (problem.n > problem.m) problem.transpose();
    return problem;
  }

  [[nodiscard]] std::vector<Schedule> schedules(const GemmProblem& given) const override {
    const std::int64_t patches = in_kernel_terms(given).most_tiles(config().rows, config().columns);
    const std::int64_t room = capacity(given, gpu::usable(given.device));
    std::vector<Schedule> all;
    for (const int lanes : {1, 8, 32, KLanes::threads}) {
      const std::int64_t ctas = ceil_div(patches * lanes, KLanes::threads);
      // Lanes are there to fill the GPU, or to read along a long K together.
      const bool pays = ctas <= 2 * room ? 2 * given.k >= lanes : given.k >= lanes * max(lanes / 8, 1);
      if (lanes > 1 && !pays) continue;
      all.push_back({.split = lanes});
      // Slices are for a GPU that the lanes leave empty, and not for a CTA that they leave empty.
      if (patches * lanes < KLanes::threads) continue;
      for (const int slices : slice_counts(given, {ctas, ceil_div(given.k, round_depth(lanes)), room})) {
        all.push_back({.split = lanes, .slices = slices});
      }
    }
    return all;
  }

  /// The busiest SM's warps, limited by their instructions, by L1, by one thread's latency, by L2 or by memory.
  [[nodiscard]] double microseconds(const GemmProblem& given, const Schedule& schedule,
                                    const Pricing& pricing) const override {
    const CostCoefficients& c = pricing.coefficients;
    const KernelProblem problem = in_kernel_terms(given);
    const DirectMapping mapping(problem, config(), schedule.split, schedule.slices);
    const double ctas = static_cast<double>(ceil_div(mapping.ctas_per_slice() * schedule.slices, pricing.sms(problem)));
    const double waves = std::ceil(ctas / ctas_per_sm(problem, pricing.gpu));
    const double warps = ctas * KLanes::threads / 32;
    const auto steps = static_cast<double>(mapping.steps());
    const double rounds = std::ceil(steps / config().unroll);
    const double sums = config().rows * config().columns, loads = config().rows + config().columns;
    const double words = config().type == DType::f64 ? 2 : 1;
    const double per_sum =
        32 * words / products_per_clock({words == 2 ? DType::f64 : DType::f32}, pricing.gpu.compute_capability);
    const double step = c.direct_per_product * per_sum * sums +
                        loads * (c.direct_per_load + (size_of(config().type) < 4 ? c.direct_per_widening : 0));
    const double ends =
        c.direct_per_patch + sums * (c.direct_per_stored + c.direct_per_shuffle * words * mapping.lanes.bits);
    const double issue = rounds * config().unroll * step + ends;
    const double l1 = steps * (c.direct_per_line * mapping.pieces_loaded(DirectMapping::line_bytes) +
                               c.direct_per_sector * mapping.pieces_loaded(DirectMapping::sector_bytes)) +
                      c.direct_per_stored_sector * mapping.sectors_stored();
    const double latency =
        rounds * c.direct_load_latency + c.direct_lone_slowdown * issue + c.direct_patch_latency +
        (mapping.lanes.count() << mapping.lanes.shift > 32 && schedule.split > 1 ? c.direct_barrier_latency : 0);
    const double lines_in_use = warps / waves * mapping.pieces_loaded(DirectMapping::line_bytes);
    const double evicted = lines_in_use / (lines_in_use + c.direct_l1_lines);
    const double l2 = ctas * (mapping.pieces_fetched(DirectMapping::sector_bytes) * DirectMapping::sector_bytes /
                                  c.direct_l2_bytes_per_clock +
                              mapping.pieces_fetched(DirectMapping::line_bytes) * c.direct_per_fetched_line) +
                      c.direct_per_refetched_sector * evicted * evicted * warps * steps *
                          mapping.pieces_loaded(DirectMapping::sector_bytes);
    const double clocks = bottleneck(c.direct_sharpness, {warps * issue, warps * l1, waves * latency, l2});
    const Traffic traffic = least_traffic(problem);
    const double split = c.direct_split_sector_slowdown * mapping.split_share() * traffic.d;
    const double memory = c.direct_memory_slowdown * pricing.microseconds_to_move(traffic.total() + split);
    const double sms_used =
        min(static_cast<double>(mapping.ctas_per_slice() * schedule.slices) / pricing.sms(problem), 1);
    return c.direct_launch_microseconds + c.direct_spread_microseconds * sms_used +
           bottleneck(c.direct_sharpness, {pricing.microseconds_of(clocks), memory});
  }

  DirectInstance instance_;
};

}  // namespace

void add_direct_gemm(Manifest& manifest, const DirectInstance& instance) { manifest.add<DirectGemm>(instance); }

}  // namespace estoc::detail

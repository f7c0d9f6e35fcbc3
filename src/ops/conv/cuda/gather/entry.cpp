// The gathering kernel as an entry of the manifest. It copies nothing, so without slices it needs no scratch memory.
#include <estoc/tile/block_swizzle.hpp>

#include "ops/conv/cuda/gather/params.hpp"
#include "ops/conv/cuda/gpu_conv.hpp"
#include "ops/gemm/cuda/portable_gemm.hpp"

namespace estoc::detail {
namespace {

/// One operand's matrix.
struct GatheredMatrix {
  ConvTensor tensor;
  IndexAxes mn;
  IndexAxes k;
  GatherIndex::Kind mn_kind = GatherIndex::Kind::not_of_x;
  GatherIndex::Kind k_kind = GatherIndex::Kind::not_of_x;

  static GatheredMatrix of_x(const ConvProblem& problem) {
    using enum GatherIndex::Kind;
    GatheredMatrix x{problem.x, IndexAxes::pixels(problem, problem.x), IndexAxes::terms(problem, problem.x), pixels,
                     terms};
    for (int axis = 0; axis < conv_axes; ++axis) {
      const Window window = window_of(problem.axes[axis]);
      x.tensor = x.tensor.moved_by(window.first * problem.x.space[axis]);
      x.mn.strides.values[axis + 1] *= window.stride;
      x.k.strides.values[axis] *= window.dilation;
    }
    return problem.pass == ConvPass::forward ? x : GatheredMatrix{x.tensor, x.k, x.mn, terms, pixels};
  }

  static GatheredMatrix of_other(const ConvProblem& problem) {
    const auto filters = [&](std::int64_t stride) { return IndexAxes{{problem.filters, 1, 1, 1}, {{stride}}}; };
    if (problem.pass == ConvPass::forward)
      return {problem.w, filters(problem.w.outer), IndexAxes::terms(problem, problem.w)};
    return {problem.y, filters(problem.y.channel), IndexAxes::pixels(problem, problem.y)};
  }

  [[nodiscard]] Walk walk(const StridedGemmConfig& config) const {
    const bool along_k = size_of(config.type) == 1 || mn.count() == 1 ||
                         (k.count() > 1 && std::abs(k.least_stride()) < std::abs(mn.least_stride()));
    const IndexAxes& along = along_k ? k : mn;
    const std::int64_t vector = 16 / size_of(config.type);
    // All of a vector must be inside x or outside it, so there it can only be one of channels.
    const GatherIndex::Kind kind = along_k ? k_kind : mn_kind;
    const bool whole =
        kind == GatherIndex::Kind::not_of_x || (kind == GatherIndex::Kind::terms && along.extents[3] > 1);
    const bool aligned = along.steps_by(vector, vector) && (along_k ? mn : k).steps_by(vector) &&
                         tensor.group % vector == 0 && is_aligned(tensor.data, 16);
    return {along_k, whole && aligned && tensor.type != DType::e4m3 && !(along_k && config.uses_fp32_units())};
  }

  [[nodiscard]] GatherOperand for_kernel() const {
    const int bytes = size_of(tensor.type);
    const auto index = [&](const IndexAxes& axes, GatherIndex::Kind kind) {
      GatherIndex result{axes.numbering(), axes.strides, static_cast<int>(axes.count()), kind};
      for (std::int64_t& stride : result.strides.values) stride *= bytes;
      return result;
    };
    return {static_cast<const std::byte*>(tensor.data), tensor.group * bytes, index(mn, mn_kind), index(k, k_kind)};
  }
};

class GatherConv final : public GpuConv {
 public:
  GatherConv(const GatherInstance& instance, DType type)
      : GatherConv(instance, type, instance.config, Arithmetic{type, type, instance.config.tf32}.name()) {}

 private:
  GatherConv(const GatherInstance& instance, DType type, const StridedGemmConfig& config, const std::string& arithmetic)
      : GpuConv(message("sm80_conv_", arithmetic, "_", config.tile_m, "x", config.tile_n, "_s", config.stages),
                message("Implicit GEMM by ", config.uses_fp32_units() ? "FP32 units" : "mma.sync", " on ", arithmetic,
                        ", for any pass and strides, with no copy: ", config.tile_m, "x", config.tile_n, "x",
                        config.tile_k, " tiles; sm_80 and later"),
                Family::portable, type),
        instance_(instance) {}

  [[nodiscard]] const StridedGemmConfig& config() const { return instance_.config; }

  /// The extents alone.
  [[nodiscard]] static GemmProblem as_gemm(const ConvProblem& phase) {
    const GatheredMatrix x = GatheredMatrix::of_x(phase);
    return {.batches = phase.groups, .m = x.mn.count(), .n = phase.filters, .k = x.k.count()};
  }

  [[nodiscard]] std::int64_t tiles_of(const GemmProblem& gemm) const {
    return gemm.batches * ceil_div(gemm.m, config().tile_m) * ceil_div(gemm.n, config().tile_n);
  }

  [[nodiscard]] bool serves(const ConvProblem& problem) const override { return problem.uses_tf32() == config().tf32; }

  [[nodiscard]] std::string phase_refusal(const ConvProblem& phase) const override {
    const std::int64_t tiles = tiles_of(as_gemm(phase));
    return tiles > INT32_MAX ? message("the problem has ", tiles, " tiles, but the most is ", INT32_MAX) : "";
  }

  [[nodiscard]] std::vector<Schedule> schedules(const ConvProblem& phase) const override {
    const GemmProblem gemm = as_gemm(phase);
    const int capacity = ConvQueue(phase).capacity(config().ctas_per_sm, instance_.shared_bytes);
    std::vector<Schedule> all{{}};
    const UnslicedWork work{tiles_of(gemm), ceil_div(gemm.k, config().tile_k), capacity, config().ctas_per_sm};
    for (const int slices : slice_counts(gemm, work)) all.push_back({.slices = slices});
    return all;
  }

  void queue_phase(const ConvProblem& phase, const Schedule& schedule, ConvQueue& queue) const override {
    const GemmProblem gemm = as_gemm(phase);
    const GatheredMatrix x = GatheredMatrix::of_x(phase), other = GatheredMatrix::of_other(phase);
    const std::int64_t tile_rows = ceil_div(gemm.m, config().tile_m);
    constexpr int band = 8;
    const BandedSwizzle tiles(tile_rows, ceil_div(gemm.n, config().tile_n), min(tile_rows, band));
    const GatherParams params{{.a = {.extent = static_cast<int>(gemm.m)},
                               .b = {.extent = static_cast<int>(gemm.n)},
                               .a_walk = x.walk(config()),
                               .b_walk = other.walk(config()),
                               .in_f16 = type() != DType::bf16,
                               .slices = k_slices(gemm, schedule.slices, config().tile_k),
                               .rasterization = {tiles, gemm.batches * schedule.slices}},
                              x.for_kernel(),
                              other.for_kernel(),
                              {window_of(phase.axes[0]), window_of(phase.axes[1]), window_of(phase.axes[2])},
                              type() == DType::e4m3,
                              schedule.slices > 1 ? queue.partial_sums(phase, schedule.slices) : output_of(phase)};
    const std::int64_t work = tiles_of(gemm) * schedule.slices;
    const int capacity = queue.capacity(config().ctas_per_sm, instance_.shared_bytes);
    queue.launch(instance_.kernel, params,
                 {.grid = {static_cast<unsigned>(min(work, capacity))},
                  .block = {static_cast<unsigned>(config().threads())},
                  .shared_bytes = instance_.shared_bytes},
                 clocks(params, work, queue), phase.bytes());
    if (schedule.slices > 1) queue.add_slices(phase, params.output, schedule.slices);
  }

  /// The products take as long as in the strided GEMM. The copies and the stores are counted in instructions, of which
  /// an SM issues one for 128 threads in a clock.
  [[nodiscard]] double clocks(const GatherParams& params, std::int64_t work, const ConvQueue& queue) const {
    static constexpr CostCoefficients c;
    constexpr double per_copy = 14.0 / 128, per_stored = 50.0 / 128;
    const double slowdown = config().uses_fp32_units() ? 1 : c.strided_mma_slowdown;
    const auto copies = [&](Walk walk, int extent) {
      return extent * config().tile_k / (walk.vectors ? 16.0 / size_of(config().type) : 1);
    };
    const double area = config().tile_m * config().tile_n;
    const Arithmetic arithmetic{config().type, config().type, config().tf32};
    const double k_tile =
        c.strided_per_k_tile * config().warps() +
        slowdown * area * config().tile_k / products_per_clock(arithmetic, queue.gpu().compute_capability) +
        per_copy * (copies(params.a_walk, config().tile_m) + copies(params.b_walk, config().tile_n));
    const auto per_sm = static_cast<double>(ceil_div(work, queue.sms()));
    const double k_tiles = ceil_div(min(params.slices.slice_depth, params.slices.depth), config().tile_k);
    // Measured on an H100: the CTAs of an SM hide only a part of one another's latency.
    const double rounds = std::ceil(per_sm / config().ctas_per_sm);
    return k_tiles * (rounds * (1000 + 1.5 * k_tile) + 0.7 * per_sm * k_tile) + per_sm * per_stored * area;
  }

  GatherInstance instance_;
};

}  // namespace

void add_gather_conv(Manifest& manifest) {
  for (const GatherInstance& instance : gather_convs()) {
    manifest.add<GatherConv>(instance, instance.config.type);
    if (instance.config.type != DType::bf16) continue;
    for (const DType type : {DType::f16, DType::e4m3}) manifest.add<GatherConv>(instance, type);
  }
}

}  // namespace estoc::detail

// A Hopper GEMM kernel as an entry of the manifest: what it refuses, what it offers, and its launch.
#include <estoc/tile/launch.hpp>

#include "cuda/cluster_capacity.hpp"
#include "cuda/hopper/arguments.hpp"
#include "cuda/hopper/cost_model.hpp"
#include "cuda/prepare.hpp"

namespace estoc::detail {
namespace {

constexpr int largest_split = 8;  // The largest portable cluster.

KernelInfo describe(const HopperInstance& instance) {
  const HopperGemmConfig& config = instance.config;
  const DType tokens = config.swapped ? config.b : config.a;
  const DType weights = config.swapped ? config.a : config.b;
  const bool a_down = config.a_major == arch::Major::mn;
  const bool b_across = config.b_major == arch::Major::mn;
  const bool multicasts = config.cluster_blocks() > 1;
  return {message("sm90_", tokens, weights != tokens ? message("_", weights) : "", "_", config.tile_m, "x",
                  config.tile_n, multicasts ? message("_c", config.cluster_m, "x", config.cluster_n) : "", "_s",
                  instance.stages, config.swapped ? "_swap" : "", a_down ? "_am" : "", b_across ? "_bn" : ""),
          "gemm", Device::Kind::cuda,
          message("Hopper wgmma on ", tokens, " by ", weights, config.scaled() ? " with block scales" : "", ": ",
                  config.tile_m, "x", config.tile_n, "x", config.block_k(), " tiles",
                  config.swapped ? " of the transposed product" : "", ", ", instance.stages, " stages in ",
                  ceil_div(instance.shared_bytes, 1024), " KiB",
                  multicasts ? message(", multicast over ", config.cluster_m, "x", config.cluster_n, " blocks") : "",
                  a_down ? ", column-major A" : "", b_across ? ", row-major B" : "",
                  config.can_split() ? ", split K" : "", config.stream_k ? ", stream-K" : "")};
}

/// D's transpose is B's times A's.
GemmProblem transposed(GemmProblem problem) {
  std::swap(problem.m, problem.n);
  std::swap(problem.a, problem.b);
  for (ScaledMatrix* factor : {&problem.a, &problem.b}) *factor = factor->transposed();
  for (Matrix* matrix : {&problem.c, &problem.bias, &problem.d}) *matrix = matrix->transposed();
  return problem;
}

std::string factor_refusal(const char* name, const Factor& factor, DType type, int scale_group,
                           const HopperGemmConfig& config) {
  const ScaledMatrix& matrix = factor.matrix;
  if (matrix.values.type != type) return message(name, " is ", matrix.values.type, ", but it must be ", type);
  if (factor.major == arch::Major::mn && !factor.readable()) {
    return message(name, " must be contiguous along M or N, with its address and strides multiples of 16 bytes");
  }
  if (!matrix.scales.present()) return {};
  if (matrix.scales.type != DType::f32) return message(name, " has e8m0 scales, but they must be f32");
  if (!config.scaled()) return message(name, " has scales, which only FP8 kernels apply");
  const auto blocks_refusal = [&](const Blocking& blocking, int group, std::int64_t extent, const char* axis) {
    const bool fits = blocking.count(extent) == 1 || blocking.block <= INT32_MAX;
    if (fits && blocking.uniform_over(group, extent)) return std::string();
    return message(name, " has scale blocks of ", blocking.block, " from origin ", blocking.origin, " along ", axis,
                   ", but both must be multiples of ", group, " below 2^31");
  };
  const std::string along_k = blocks_refusal(matrix.columns, config.block_k(), factor.depth, "K");
  return along_k.empty() ? blocks_refusal(matrix.rows, scale_group, factor.extent, *name == 'a' ? "M" : "N") : along_k;
}

/// Hands out aligned pieces of a workspace or, given none, only adds up their sizes.
class Carver {
 public:
  explicit Carver(std::byte* workspace) : workspace_(workspace) {}

  void* take(std::int64_t bytes) {
    const std::size_t start =
        std::exchange(used_, used_ + round_up(static_cast<std::size_t>(bytes), workspace_alignment));
    return workspace_ == nullptr ? nullptr : workspace_ + start;
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  std::byte* workspace_;
  std::size_t used_ = 0;
};

/// The K-major copy of an operand that TMA cannot read where it is.
struct Repacking {
  Matrix to;
  Extent extent{0, 0, 0};

  Repacking(const Factor& factor, Carver& carver) {
    if (factor.readable()) return;
    const Matrix& from = factor.matrix.values;
    extent = {factor.depth, factor.extent, from.batch_stride == 0 ? 1 : factor.batches};
    const std::int64_t pitch = round_up(factor.depth, 128 / size_of(from.type));
    to = {carver.take(extent.z * extent.y * pitch * size_of(from.type)), from.type,
          extent.z == 1 ? 0 : extent.y * pitch, pitch, 1};
  }

  [[nodiscard]] bool needed() const { return !extent.empty(); }
};

/// Where everything lies in the workspace.
struct Scratchpad {
  Carver carver;
  Repacking a;
  Repacking b;
  std::int64_t counters = 0;
  StreamKWorkspace stream_k;

  Scratchpad(const GemmProblem& problem, const HopperInstance& instance, const WorkDivision& work, std::byte* workspace)
      : carver(workspace),
        a(factor_a(problem, instance.config), carver),
        b(factor_b(problem, instance.config), carver) {
    if (work.streamed_tiles() == 0) return;
    const std::int64_t members = std::int64_t{work.cluster_blocks} * instance.config.consumer_warps();
    counters = work.streamed_tiles() * members;
    stream_k.arrivals = static_cast<std::uint32_t*>(carver.take(counters * std::int64_t{sizeof(std::uint32_t)}));
    stream_k.partial_sums = carver.take(counters * work.parts * instance.partial_sum_bytes);
  }
};

class HopperGemmEntry final : public GemmKernel {
 public:
  explicit HopperGemmEntry(const HopperInstance& instance) : GemmKernel(describe(instance)), instance_(instance) {}

  [[nodiscard]] std::string refusal(const GemmProblem& given) const override {
    const HopperGemmConfig& config = instance_.config;
    const int capability = gpu_info(given.device.index).compute_capability;
    if (capability != 90) return message("the GPU is sm_", capability, ", but it must be sm_90");
    if (given.grouping.present()) return "the problem is grouped, but it must be dense";

    const GemmProblem problem = in_kernel_terms(given);
    for (const std::string& reason : {factor_refusal(config.swapped ? "b" : "a", factor_a(problem, config), config.a,
                                                     config.a_scale_group(), config),
                                      factor_refusal(config.swapped ? "a" : "b", factor_b(problem, config), config.b,
                                                     config.b_scale_group(), config)}) {
      if (!reason.empty()) return reason;
    }
    if (problem.d.type == DType::f64 || (problem.bias.present() && problem.bias.type == DType::f64)) {
      return "d or bias is f64, but both must be f32, f16 or bf16";
    }
    // Indices are 32-bit, with room for a tile past the edge.
    constexpr std::int64_t longest = INT32_MAX - 1024;
    if (problem.k == 0 || max(max(problem.m, problem.n), problem.k) > longest) {
      return message("the problem is ", Dims{given.m, given.n, given.k}, ", but each extent must be 1 to ", longest);
    }
    if (capacity(problem, config.cluster_blocks()) == 0) {
      return message("a cluster is ", config.cluster_blocks(), " blocks, but fewer SMs may be used");
    }
    if (const WorkDivision work = divide(problem, {}); work.tiles > longest) {
      return message("the problem has ", work.tiles, " tiles, but the most is ", longest);
    }
    return {};
  }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& given) const override {
    const HopperGemmConfig& config = instance_.config;
    const GemmProblem problem = in_kernel_terms(given);
    std::vector<Offer> all{offer(problem, {})};
    // Without a split, every entry adds an element's products in the same order, whatever its tile.
    if (problem.allowance.batch_invariant) return all;

    const WorkDivision whole = divide(problem, {});
    for (int split = 2; config.can_split() && split <= min(largest_split, whole.blocks); ++split) {
      if (cluster_inbox_size(config.consumer_warps(), split) <= instance_.inbox_size &&
          whole.tiles <= capacity(problem, split)) {
        all.push_back(offer(problem, {.split = split}));
      }
    }
    if (config.stream_k && divide(problem, {.stream_k = true}).parts > 1)
      all.push_back(offer(problem, {.stream_k = true}));
    return all;
  }

  void run(const GemmProblem& given, const Schedule& schedule, const Resources& resources) const override {
    GemmProblem problem = in_kernel_terms(given);
    const WorkDivision work = divide(problem, schedule);
    const Scratchpad scratch(problem, instance_, work, resources.workspace);
    if (scratch.a.needed()) {
      repack(problem.a.values, scratch.a.to, scratch.a.extent, problem.allowance.max_sms, resources.stream);
      problem.a.values = scratch.a.to;
    }
    if (scratch.b.needed()) {
      repack(problem.b.values.transposed(), scratch.b.to, scratch.b.extent, problem.allowance.max_sms,
             resources.stream);
      problem.b.values = scratch.b.to.transposed();
    }
    if ((instance_.config.swapped ? scratch.a : scratch.b).needed()) problem.allowance.constant_b = false;
    if (scratch.counters > 0) clear_counters(scratch.stream_k.arrivals, scratch.counters, resources.stream);

    HopperGemmParams params = make_params(problem, instance_, work, gpu_info(problem.device.index));
    params.workspace = scratch.stream_k;
    Launch shape = block_shape();
    shape.cluster = {static_cast<unsigned>(work.cluster_blocks)};
    shape.grid = {shape.cluster.x, static_cast<unsigned>(work.clusters)};
    shape.stream = static_cast<cudaStream_t>(resources.stream);
    shape.dependent = true;
    launch_prepared(instance_.kernel, shape, params);
  }

  [[nodiscard]] int max_active_clusters(ClusterShape cluster, int gpu_index) const override {
    return capacity_.get(instance_.kernel, block_shape(), cluster.x * cluster.y * cluster.z, gpu_index);
  }

 private:
  [[nodiscard]] GemmProblem in_kernel_terms(const GemmProblem& problem) const {
    return instance_.config.swapped ? transposed(problem) : problem;
  }

  [[nodiscard]] Launch block_shape() const {
    return {.block = {static_cast<unsigned>(instance_.config.threads())}, .shared_bytes = instance_.shared_bytes};
  }

  [[nodiscard]] int capacity(const GemmProblem& problem, int cluster_blocks) const {
    return allowed_clusters(problem.allowance, cluster_blocks,
                            max_active_clusters({cluster_blocks}, problem.device.index));
  }

  [[nodiscard]] WorkDivision divide(const GemmProblem& problem, const Schedule& schedule) const {
    const HopperGemmConfig& config = instance_.config;
    return divide_work(problem, config, schedule,
                       max_active_clusters({config.cluster_blocks() * schedule.split}, problem.device.index));
  }

  [[nodiscard]] Offer offer(const GemmProblem& problem, const Schedule& schedule) const {
    const GpuInfo& gpu = gpu_info(problem.device.index);
    const WorkDivision work = divide(problem, schedule);
    const Scratchpad scratch(problem, instance_, work, nullptr);
    double microseconds = estimate_microseconds(problem, instance_.config, instance_.stages, work, gpu);
    for (const Repacking* copy : {&scratch.a, &scratch.b}) {
      const double bytes = 2.0 * static_cast<double>(copy->extent.volume()) * size_of(copy->to.type);
      if (copy->needed()) microseconds += streaming_microseconds(bytes, gpu);
    }
    return {schedule, microseconds, scratch.carver.used()};
  }

  HopperInstance instance_;
  ClusterCapacity capacity_;
};

}  // namespace

void add_hopper_instance(Manifest& manifest, const HopperInstance& instance) {
  manifest.gemms.push_back(std::make_unique<HopperGemmEntry>(instance));
}

}  // namespace estoc::detail

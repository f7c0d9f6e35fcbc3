// A Hopper GEMM kernel as an entry of the manifest, or as an author's own.
#include <algorithm>

#include <estoc/kernel/custom_entry.hpp>

#include "cuda/hopper/refusal.hpp"
#include "cuda/hopper/runner.hpp"
#include "gemm_check.hpp"
#include "launcher.hpp"

namespace estoc::detail {
namespace {

KernelInfo describe(const HopperInstance& instance) {
  const HopperGemmConfig& config = instance.config;
  Arithmetic types = arithmetic_of(config);
  if (config.swapped) std::swap(types.a, types.b);
  const bool listed = config.scheduler == Scheduler::list;
  KernelInfo info{message("sm90_", types.name("_"), "_", config.tile_m, "x", config.tile_n),
                  listed ? "gemm_list" : "gemm", Device::Kind::cuda,
                  message("Hopper wgmma on ", types.name(), config.scaled() ? " with block scales" : "", ": ",
                          config.tile_m, "x", config.tile_n, "x", config.block_k(), " tiles")};
  const auto add = [&](bool applies, const std::string& suffix, const std::string& words) {
    if (!applies) return;
    info.name += suffix;
    info.description += ", " + words;
  };
  const std::string cluster = message(config.cluster_m, "x", config.cluster_n);
  add(config.cluster_blocks() > 1, "_c" + cluster, "multicast over " + cluster + " blocks");
  add(true, message("_s", instance.stages),
      message(instance.stages, " stages in ", ceil_div(instance.shared_bytes, 1024), " KiB"));
  add(config.swapped, "_swap", "the transposed product");
  add(config.a_major == arch::Major::mn, "_am", "column-major A");
  add(config.b_major == arch::Major::mn, "_bn", "row-major B");
  add(config.depth_bytes < 128, message("_k", config.block_k()), message("scales every ", config.block_k(), " of K"));
  add(config.scale_columns < 128, message("_n", config.scale_columns),
      message("scales every ", config.scale_columns, " of N"));
  add(config.scale_rows > 1, message("_m", config.scale_rows), message("scales every ", config.scale_rows, " of M"));
  add(config.mixes_columns, "_mix", "SwiGLU or FP8 output");
  add(config.grouped(), "_grouped", config.ragged_k() ? "groups along K" : "groups");
  add(listed, "_list", message("up to ", most_listed_problems, " problems a launch"));
  add(config.can_split(), "", "split K");
  add(config.stream_k, "", "stream-K");
  return info;
}

/// `Base` is `GemmKernel` or `GemmListKernel`.
template <class Base>
class HopperEntry : public Base {
 public:
  explicit HopperEntry(const HopperInstance& instance) : Base(describe(instance)), runner_(instance) {}

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override { return runner_.refusal(problem); }

  [[nodiscard]] int max_active_clusters(ClusterShape cluster, int gpu_index) const override {
    return runner_.max_active_clusters(cluster.x * cluster.y * cluster.z, gpu_index);
  }

 protected:
  HopperRunner runner_;
};

class HopperGemmEntry final : public HopperEntry<GemmKernel> {
 public:
  using HopperEntry::HopperEntry;

  [[nodiscard]] bool mixes_columns() const override { return runner_.config().mixes_columns; }
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override { return runner_.offers(problem); }

  void run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const override {
    runner_.run(problem, schedule, resources);
  }
};

class HopperListEntry final : public HopperEntry<GemmListKernel> {
 public:
  using HopperEntry::HopperEntry;

  /// As if each ran alone, which is enough to rank the entries that take the same problems.
  [[nodiscard]] double microseconds(std::span<const GemmProblem> problems) const override {
    double total = 0;
    for (const GemmProblem& problem : problems) total += runner_.offers(problem).front().microseconds;
    return total;
  }

  void run(std::span<const GemmProblem> problems, Stream stream) const override { runner_.run(problems, stream); }
};

}  // namespace

void add_hopper_instance(Manifest& manifest, const HopperInstance& instance) {
  if (instance.config.scheduler == Scheduler::list) {
    manifest.gemm_lists.push_back(std::make_unique<HopperListEntry>(instance));
  } else {
    manifest.gemms.push_back(std::make_unique<HopperGemmEntry>(instance));
  }
}

CustomEntry::CustomEntry(const HopperInstance& instance) : runner_(std::make_shared<const HopperRunner>(instance)) {}

void CustomEntry::run(const void* functor, Operand a, Operand b, Operand d, const GemmOptions& options) const {
  constexpr std::string_view call = "custom_gemm";
  GemmProblem problem = checked_product({call, a, b, d, options.c, options.bias}, options);
  const auto refuse = [&](const auto&... reason) { fail<Error::Kind::unsupported>(call, ": ", reason...); };
  if (problem.device.kind != Device::Kind::cuda)
    refuse("the operands are on ", problem.device, ", but they must be on a GPU");
  if (problem.mixes_columns()) refuse("the problem has SwiGLU or an FP8 d, but a functor can follow neither");
  if (!options.kernel.empty())
    refuse("kernel is \"", options.kernel, "\", but the template's arguments choose the kernel");
  if (problem.empty()) return;
  problem.allowance.tf32 = true;
  if (const std::string reason = runner_->refusal(problem); !reason.empty()) refuse(reason);

  const std::vector<Offer> offers = runner_->offers(problem);
  const Offer& offer = *std::min_element(offers.begin(), offers.end(), [](const Offer& first, const Offer& second) {
    return first.microseconds < second.microseconds;
  });
  if (offer.workspace_bytes > usable_workspace(options)) {
    refuse("workspace has ", usable_workspace(options), " aligned bytes, but a copy of a factor needs ",
           offer.workspace_bytes);
  }
  const Launcher launcher(problem.device, offer.workspace_bytes, resources_of(options));
  if (!launcher.ready()) {
    fail<Error::Kind::device>(call, ": a copy of a factor needs ", offer.workspace_bytes, " bytes, but ",
                              problem.device, " has fewer free");
  }
  runner_->run(problem, offer.schedule, launcher.resources(), functor);
}

}  // namespace estoc::detail

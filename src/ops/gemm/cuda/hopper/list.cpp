// A Hopper kernel that takes a list of problems, each with its own parameters.
#include <algorithm>

#include "core/manifest.hpp"
#include "ops/gemm/cuda/hopper/entry.hpp"

namespace estoc::detail {
namespace {

class HopperGemmList final : public Kernel<GemmList> {
 public:
  explicit HopperGemmList(const HopperInstance& instance)
      : Kernel(name_and_description(instance).first, Device::Kind::cuda, name_and_description(instance).second),
        gemm_(instance) {}

  [[nodiscard]] std::string refusal(const GemmList& list) const override {
    for (const GemmProblem& given : list.problems) {
      if (std::string reason = gemm_.refusal(given); !reason.empty()) return reason;
      const KernelProblem problem = gemm_.in_kernel_terms(given);
      if (HopperWorkspace(problem, gemm_.instance(), {}, WorkspaceArena(nullptr)).copies.needed()) {
        return "an operand needs a copy, but a list has no workspace";
      }
      if (problem.most_tiles(gemm_.config().tile_m, gemm_.config().tile_n) > INT32_MAX / most_listed_problems) {
        return "the problem is too large to share a launch";
      }
    }
    return {};
  }

  /// As if each ran alone, which is enough to rank the kernels that take the same problems.
  [[nodiscard]] std::vector<Offer> offers(const GemmList& list) const override {
    Offer total;
    for (const GemmProblem& problem : list.problems) total.microseconds += gemm_.offers(problem).front().microseconds;
    return {total};
  }

  void run(const GemmList& list, const Schedule& /*schedule*/, const Resources& resources) const override {
    std::vector<HopperGemmParams> all;
    all.reserve(list.problems.size());
    std::uint8_t gatherers = 0;
    for (const GemmProblem& given : list.problems) {
      const KernelProblem problem = gemm_.in_kernel_terms(given);
      all.push_back(gemm_.make_params(problem, gemm_.divide(problem, {})));
      gatherers = std::max(gatherers, all.back().gatherers);
    }
    // The longest tiles go first, so that the last wave is short.
    std::vector<const HopperGemmParams*> order;
    for (HopperGemmParams& params : all) {
      params.gatherers = gatherers;
      order.push_back(&params);
    }
    std::stable_sort(order.begin(), order.end(),
                     [](auto* first, auto* second) { return first->schedule.k_tiles > second->schedule.k_tiles; });

    for (std::size_t next = 0; next < order.size();) {
      std::vector<HopperGemmParams> share;
      std::int64_t tiles = 0;
      for (; next < order.size() && std::ssize(share) < most_listed_problems; ++next) {
        tiles += share.emplace_back(*order[next]).schedule.work_tiles;
      }
      gemm_.launch(share, 1, min(tiles, gemm_.capacity(list.problems.front(), 1)), resources.stream);
    }
  }

  [[nodiscard]] int max_active_clusters(ClusterShape cluster, int gpu_index) const override {
    return gemm_.max_active_clusters(cluster, gpu_index);
  }

  void preload(Device gpu) const override { gemm_.preload(gpu); }

 private:
  HopperGemm gemm_;
};

}  // namespace

void add_hopper_list(Manifest& manifest, const HopperInstance& instance) { manifest.add<HopperGemmList>(instance); }

}  // namespace estoc::detail

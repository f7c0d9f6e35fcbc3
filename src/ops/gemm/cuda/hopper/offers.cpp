// The schedules that a Hopper GEMM kernel offers for a problem, and their prices.
#include "ops/gemm/cuda/hopper/entry.hpp"

namespace estoc::detail {

std::vector<Offer> HopperGemm::offers(const GemmProblem& given) const {
  const KernelProblem problem = in_kernel_terms(given);
  std::vector<Offer> all;
  const auto offer = [&](const Schedule& schedule) {
    const CostInputs inputs = cost_inputs(problem, schedule);
    all.push_back({schedule, estimate_microseconds(inputs),
                   HopperWorkspace(problem, instance_, inputs.work, nullptr).arena.used()});
  };
  offer({});
  // Without split-K, every kernel adds an element's products in the same order, whatever its tile.
  if (problem.limits.batch_invariant) return all;

  constexpr int largest_split = 8;  // The largest portable cluster.
  const WorkDivision whole = divide(problem, {});
  for (int split = 2; config().can_split() && split <= min(largest_split, whole.k_tiles); ++split) {
    const bool partials_fit = dsmem_partials_needed(config().consumer_warps(), split) <= instance_.dsmem_partials;
    if (partials_fit && whole.tiles <= capacity(problem, split)) offer({.split = split});
  }
  if (config().stream_k && divide(problem, {.stream_k = true}).parts > 1) offer({.stream_k = true});
  return all;
}

int HopperGemm::max_active_clusters(ClusterShape cluster, int gpu_index) const {
  return capacity_.get(instance_.count_clusters, cta_shape(), cluster.x * cluster.y * cluster.z, gpu_index);
}

int HopperGemm::capacity(const GemmProblem& problem, int cluster_ctas) const {
  return allowed_clusters(problem.limits, cluster_ctas, max_active_clusters({cluster_ctas}, problem.device.index));
}

WorkDivision HopperGemm::divide(const KernelProblem& problem, const Schedule& schedule) const {
  return divide_work(problem.typical(), config(), schedule,
                     max_active_clusters({config().cluster_ctas() * schedule.split}, problem.device.index));
}

CostInputs HopperGemm::cost_inputs(const KernelProblem& problem, const Schedule& schedule) const {
  const GpuInfo& gpu = gpu::usable(problem.device);
  const WorkDivision work = divide(problem, schedule);
  const double copies = HopperWorkspace(problem, instance_, work, nullptr).copies.microseconds(gpu);
  return {problem.typical(), config(), instance_.stages, work, &gpu, copies};
}

}  // namespace estoc::detail

// The schedules that a Hopper GEMM kernel offers for a problem, and their prices.
#include "ops/gemm/cuda/hopper/cost_model.hpp"
#include "ops/gemm/cuda/hopper/entry.hpp"

namespace estoc::detail {

std::vector<Schedule> HopperGemm::schedules(const GemmProblem& given) const {
  const KernelProblem problem = in_kernel_terms(given);
  std::vector<Schedule> all{{}};
  // Without split-K, every kernel adds an element's products in the same order, whatever its tile.
  if (problem.limits.batch_invariant) return all;

  constexpr int largest_split = 8;  // The largest portable cluster.
  const WorkDivision whole = divide(problem, {});
  for (int split = 2; config().can_split() && split <= min(largest_split, whole.k_tiles); ++split) {
    const bool partials_fit = dsmem_partials_needed(config().consumer_warps(), split) <= instance_.dsmem_partials;
    if (partials_fit && whole.tiles <= capacity(problem, split)) all.push_back({.split = split});
  }
  if (config().stream_k && divide(problem, {.stream_k = true}).parts > 1) all.push_back({.stream_k = true});
  if (!config().can_slice()) return all;
  constexpr int least_k_tiles = 4;
  const UnslicedWork work{whole.tiles, whole.k_tiles, whole.capacity, config().ctas_per_sm, least_k_tiles};
  for (const int slices : slice_counts(problem, work)) all.push_back({.slices = slices});
  return all;
}

double HopperGemm::microseconds(const GemmProblem& given, const Schedule& schedule, const Pricing& pricing) const {
  const KernelProblem problem = in_kernel_terms(given);
  const GemmProblem dense = problem.typical();
  WorkspaceArena arena(nullptr);
  const WorkDivision work = divide_work(dense, config(), schedule, pricing.active_clusters);
  HopperInstance narrowed = instance_;
  if (const int step = config().column_step(); step > 0) {
    narrowed.config.tile_n = static_cast<int>(round_up(ceil_div(dense.n, work.tile_columns), step));
  }
  // One group that is gathered competes with dense kernels after a copy, and its gatherers fall a little behind TMA.
  constexpr double gather_slowdown = 1.15;
  const bool gathers_alone = problem.a_rows.present() && !problem.grouping.present();
  return (gathers_alone ? gather_slowdown : 1) * estimate_microseconds(dense, narrowed, work, pricing) +
         OperandCopies(problem, formats_of(config()), arena).microseconds(pricing);
}

std::size_t HopperGemm::scratch_bytes(const GemmProblem& given, const Schedule& schedule) const {
  const KernelProblem problem = in_kernel_terms(given);
  return HopperWorkspace(problem, instance_, divide(problem, schedule), WorkspaceArena(nullptr)).arena.used();
}

int HopperGemm::max_active_clusters(ClusterShape cluster, int gpu_index) const {
  return capacity_.get(instance_.count_clusters, cta_shape(), cluster.x * cluster.y * cluster.z, gpu_index);
}

int HopperGemm::active_clusters(const Schedule& schedule, int gpu_index) const {
  return max_active_clusters({config().cluster_ctas() * schedule.split}, gpu_index);
}

int HopperGemm::capacity(const GemmProblem& problem, int cluster_ctas) const {
  return allowed_clusters(problem.limits, cluster_ctas, max_active_clusters({cluster_ctas}, problem.device.index));
}

WorkDivision HopperGemm::divide(const KernelProblem& problem, const Schedule& schedule) const {
  return divide_work(problem.typical(), config(), schedule, active_clusters(schedule, problem.device.index));
}

}  // namespace estoc::detail

#include "cuda/hopper/runner.hpp"

#include <algorithm>

#include "cuda/factor.hpp"
#include "cuda/hopper/arguments.hpp"
#include "cuda/hopper/cost_model.hpp"
#include "cuda/hopper/refusal.hpp"
#include "cuda/prepare.hpp"

namespace estoc::detail {
namespace {

constexpr int largest_split = 8;  // The largest portable cluster.

/// Where everything lies in the workspace.
struct Scratchpad {
  Carver carver;
  FactorCopies copies;
  std::int64_t counters = 0;
  StreamKWorkspace stream_k;

  Scratchpad(const KernelProblem& problem, const HopperInstance& instance, const WorkDivision& work,
             std::byte* workspace)
      : carver(workspace), copies(problem, instance.config.a_major, instance.config.b_major, carver) {
    if (work.streamed_tiles() == 0) return;
    const std::int64_t members = std::int64_t{work.cluster_blocks} * instance.config.consumer_warps();
    counters = work.streamed_tiles() * members;
    stream_k.arrivals = static_cast<std::uint32_t*>(carver.take(counters * std::int64_t{sizeof(std::uint32_t)}));
    stream_k.partial_sums = carver.take(counters * work.parts * instance.partial_sum_bytes);
  }
};

}  // namespace

std::string HopperRunner::refusal(const GemmProblem& given) const {
  const KernelProblem problem = in_kernel_terms(given);
  if (std::string reason = hopper_refusal(problem, config()); !reason.empty()) return reason;
  if (capacity(problem, config().cluster_blocks()) == 0) {
    return message("a cluster is ", config().cluster_blocks(), " blocks, but fewer SMs may be used");
  }
  if (config().scheduler == Scheduler::list) {
    if (Scratchpad(problem, instance_, {}, nullptr).copies.needed())
      return "a factor needs a copy, but a list has no workspace";
    if (problem.most_tiles(config().tile_m, config().tile_n) > INT32_MAX / most_listed_problems)
      return "the problem is too large to share a launch";
  }
  return {};
}

std::vector<Offer> HopperRunner::offers(const GemmProblem& given) const {
  const KernelProblem problem = in_kernel_terms(given);
  std::vector<Offer> all{offer(problem, {})};
  // Without a split, every entry adds an element's products in the same order, whatever its tile.
  if (problem.allowance.batch_invariant) return all;

  const WorkDivision whole = divide(problem, {});
  for (int split = 2; config().can_split() && split <= min(largest_split, whole.blocks); ++split) {
    if (cluster_inbox_size(config().consumer_warps(), split) <= instance_.inbox_size &&
        whole.tiles <= capacity(problem, split)) {
      all.push_back(offer(problem, {.split = split}));
    }
  }
  if (config().stream_k && divide(problem, {.stream_k = true}).parts > 1)
    all.push_back(offer(problem, {.stream_k = true}));
  return all;
}

void HopperRunner::run(const GemmProblem& given, const Schedule& schedule, const Resources& resources,
                       const void* functor) const {
  KernelProblem problem = in_kernel_terms(given);
  const WorkDivision work = divide(problem, schedule);
  const Scratchpad scratch(problem, instance_, work, resources.workspace);
  scratch.copies.make(problem, resources.stream);
  if (scratch.counters > 0) clear_counters(scratch.stream_k.arrivals, scratch.counters, resources.stream);

  HopperGemmParams params = make_params(problem, instance_, work, gpu_info(problem.device.index));
  params.workspace = scratch.stream_k;
  // The groups may hold more tiles than expected.
  const std::int64_t clusters =
      config().grouped() ? min(work.capacity, problem.most_tiles(config().tile_m, config().tile_n)) : work.clusters;
  launch({&params, 1}, work.cluster_blocks, clusters, resources.stream, functor);
}

void HopperRunner::run(std::span<const GemmProblem> list, Stream stream) const {
  std::vector<HopperGemmParams> all;
  all.reserve(list.size());
  std::uint8_t gatherers = 0;
  for (const GemmProblem& given : list) {
    const KernelProblem problem = in_kernel_terms(given);
    all.push_back(make_params(problem, instance_, divide(problem, {}), gpu_info(problem.device.index)));
    gatherers = std::max(gatherers, all.back().gatherers);
  }
  // The longest tiles go first, so that the last wave is short.
  std::vector<const HopperGemmParams*> order;
  for (HopperGemmParams& params : all) {
    params.gatherers = gatherers;
    order.push_back(&params);
  }
  std::stable_sort(order.begin(), order.end(),
                   [](auto* first, auto* second) { return first->schedule.blocks > second->schedule.blocks; });

  for (std::size_t next = 0; next < order.size();) {
    std::vector<HopperGemmParams> share;
    std::int64_t jobs = 0;
    for (; next < order.size() && std::ssize(share) < most_listed_problems; ++next) {
      jobs += share.emplace_back(*order[next]).schedule.jobs;
    }
    launch(share, 1, min(jobs, capacity(list.front(), 1)), stream, nullptr);
  }
}

int HopperRunner::max_active_clusters(int cluster_blocks, int gpu_index) const {
  return capacity_.get(instance_.active_clusters, block_shape(), cluster_blocks, gpu_index);
}

KernelProblem HopperRunner::in_kernel_terms(const GemmProblem& given) const {
  KernelProblem problem(given);
  // A column-major D is stored fastest as the row-major D of the transposed product.
  const bool flips = problem.d.row_stride == 1 && problem.d.column_stride > 1 && !problem.scaled() &&
                     !config().swapped && config().a == config().b && !config().grouped() && !config().mixes_columns &&
                     !instance_.has_functor;
  if (flips) problem.allowance.constant_b = false;
  if (flips || config().swapped) problem.transpose();
  return problem;
}

Launch HopperRunner::block_shape() const {
  return {.block = {static_cast<unsigned>(config().threads())}, .shared_bytes = instance_.shared_bytes};
}

int HopperRunner::capacity(const GemmProblem& problem, int cluster_blocks) const {
  return allowed_clusters(problem.allowance, cluster_blocks, max_active_clusters(cluster_blocks, problem.device.index));
}

WorkDivision HopperRunner::divide(const KernelProblem& problem, const Schedule& schedule) const {
  return divide_work(problem.typical(), config(), schedule,
                     max_active_clusters(config().cluster_blocks() * schedule.split, problem.device.index));
}

Offer HopperRunner::offer(const KernelProblem& problem, const Schedule& schedule) const {
  const GpuInfo& gpu = gpu_info(problem.device.index);
  const WorkDivision work = divide(problem, schedule);
  const Scratchpad scratch(problem, instance_, work, nullptr);
  return {schedule,
          estimate_microseconds(problem.typical(), config(), instance_.stages, work, gpu) +
              scratch.copies.microseconds(gpu),
          scratch.carver.used()};
}

void HopperRunner::launch(std::span<const HopperGemmParams> problems, int cluster_blocks, std::int64_t clusters,
                          Stream stream, const void* functor) const {
  Launch shape = block_shape();
  shape.cluster = {static_cast<unsigned>(cluster_blocks)};
  shape.grid = {shape.cluster.x, static_cast<unsigned>(clusters)};
  shape.stream = static_cast<cudaStream_t>(stream);
  shape.dependent = true;
  instance_.launch(shape, problems, functor);
}

}  // namespace estoc::detail

#include "ops/reduce/cuda/cost_model.hpp"

#include "core/kernel.hpp"
#include "cuda/backend.hpp"
#include "ops/reduce/reducers.hpp"

namespace estoc::detail {
namespace {

/// `threads` in all take `each` microseconds, `at_once` of them on an SM together.
double in_waves(const ReduceProblem& problem, std::int64_t threads, int at_once, double each) {
  const double waves = static_cast<double>(threads) / (at_once * gpu::usable(problem.device).sm_count);
  return streaming_microseconds(problem.device, 0) + max(waves, 1) * each;
}

}  // namespace

double estimated_microseconds(const ReduceProblem& problem, const ReducePlan& plan) {
  constexpr double per_tile = 0.6, per_aligned_round = 0.4, per_round = 0.8, per_output = 0.25, index_slowdown = 2.5;
  const bool indexes = finds_index(problem.reduction);
  const bool light = plan.aligned && !indexes;
  const auto rounds = static_cast<double>(ceil_div(plan.units, plan.term_lanes * plan.splits));
  const int outputs = plan.output_lanes * (plan.along_terms ? 1 : vector_length(size_of(problem.x_type)));
  const double tile =
      per_tile + rounds * (light ? per_aligned_round : per_round) + per_output * outputs / reduce_threads;
  const double second_kernel = plan.splits > 1 ? 1.5 : 0;
  // Fewer blocks than the GPU holds have too few loads in flight to keep the memory busy.
  const std::int64_t blocks = plan.tiles * plan.splits;
  const double fill = static_cast<double>(blocks) / (4 * gpu::usable(problem.device).sm_count);
  const double memory_slowdown = 1 + 0.25 * max(1 - fill, 0);
  return second_kernel + max(streaming_microseconds(problem.device, memory_slowdown * problem.bytes()),
                             in_waves(problem, blocks * reduce_threads, (light ? 4 : 2) * reduce_threads,
                                      tile * (indexes ? index_slowdown : 1)));
}

double estimated_microseconds(const ReduceProblem& problem, const DirectReducePlan& plan) {
  if (plan.only_clears) return streaming_microseconds(problem.device, problem.bytes());
  constexpr double per_tile = 0.4, per_round = 0.5, per_division = 0.3, memory_slowdown = 1.3, least_run_bytes = 16;
  const auto rounds = static_cast<double>(ceil_div(problem.reduced.count, plan.term_lanes * reduce_loads));
  const double tile = per_tile + rounds * (per_round + per_division * max(problem.reduced.rank - 1, 0));
  // A block that takes only part of a line's sector leaves the rest to be fetched again, from L2, by its neighbours.
  const bool shares = !plan.along_terms && plan.output_lanes < problem.kept[0].extent;
  const double refetches = shares ? max(least_run_bytes / (plan.output_lanes * size_of(problem.x_type)), 1) : 1;
  const double time =
      max(streaming_microseconds(problem.device, memory_slowdown * refetches * problem.bytes()),
          in_waves(problem, plan.tiles * plan.term_lanes * plan.output_lanes, 2 * direct_reduce_threads, tile));
  // Those are latencies. In a longer call the instructions are the limit, and take twice as long.
  constexpr double latency_bound_until = 7;
  return time + max(time - latency_bound_until, 0);
}

}  // namespace estoc::detail

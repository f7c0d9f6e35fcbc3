// Instructions are counted in the kernels' SASS for sm_90, or fitted to times on an H100. Latencies are in
// microseconds.
#include "ops/reduce/cuda/cost_model.hpp"

#include <cmath>

#include "core/kernel.hpp"
#include "cuda/backend.hpp"
#include "ops/reduce/reducers.hpp"

namespace estoc::detail {
namespace {

/// What each block of a grid does, and what they move together.
struct GridWork {
  std::int64_t blocks;
  int threads;
  int blocks_per_sm;
  double latency;
  double instructions;  // In each thread.
  double bytes;
};

double microseconds_of(const ReduceProblem& problem, const GridWork& work) {
  // Most are comparisons and selections, which issue at half the rate of FP32.
  constexpr double instructions_per_clock = 75;
  const GpuInfo& gpu = gpu::usable(problem.device);
  const auto on_an_sm = static_cast<double>(ceil_div(work.blocks, gpu.sm_count));
  const double waiting = max(on_an_sm / work.blocks_per_sm, 1) * work.latency;
  const double issuing =
      on_an_sm * work.threads * work.instructions / (instructions_per_clock * 1e-6 * gpu.clock_hertz);
  return max(streaming_microseconds(problem.device, work.bytes),
             streaming_microseconds(problem.device, 0) + std::hypot(waiting, issuing));
}

/// To widen a term and combine it.
double instructions_per_term(const ReduceProblem& problem) {
  const bool wide = size_of(problem.x_type) == 8;
  if (finds_index(problem.reduction)) return wide ? 17 : 12;
  if (finds_extremum(problem.reduction)) return wide ? 14 : 10;
  return is_integer(problem.x_type) ? 6 : 3;
}

/// For each axis past the first.
template <class Place>
double instructions_to_divide(const AxisList<Place>& axes) {
  return 50.0 * max(axes.rank - 1, 0);
}

/// If outputs are stored in x's order, each of a transposed out's has a sector read and written for it alone.
double scattered_bytes(const ReduceProblem& problem) {
  return has_transposed_output(problem) ? 64 * static_cast<double>(problem.kept.count) : 0;
}

/// Elements are loaded singly, which keeps the memory less busy than vectors do.
constexpr double element_memory_slowdown = 1.3;
constexpr double per_tile = 0.4, per_element_round = 0.5;

GridWork few_terms_work(const ReduceProblem& problem, const DirectReducePlan& plan) {
  const auto terms = static_cast<double>(problem.reduced.count);
  const double per_output = 40 + instructions_to_divide(problem.kept) + terms * (7 + instructions_per_term(problem));
  return {plan.tiles,
          plan.threads(),
          reduce_blocks_per_sm,
          per_tile + terms * per_element_round,
          60 + reduce_loads * per_output,
          element_memory_slowdown * problem.bytes()};
}

GridWork direct_work(const ReduceProblem& problem, const DirectReducePlan& plan) {
  constexpr double per_division = 0.3, least_run_bytes = 16;
  const std::int64_t terms = ceil_div(problem.reduced.count, plan.term_lanes);
  const std::int64_t stepped = problem.reduced.rank > 1 ? 0 : terms / one_axis_loads * one_axis_loads;
  const auto masked_rounds = static_cast<double>(ceil_div(terms - stepped, reduce_loads));
  const double latency = per_tile + static_cast<double>(stepped) / one_axis_loads * per_element_round +
                         masked_rounds * (per_element_round + per_division * max(problem.reduced.rank - 1, 0));
  const double per_term = 5 + instructions_per_term(problem);
  const double instructions =
      140 + instructions_to_divide(problem.kept) + 12 * floor_log2(plan.term_lanes) +
      static_cast<double>(stepped) * per_term +
      masked_rounds * reduce_loads * (per_term + 8 + 1.5 * instructions_to_divide(problem.reduced));
  // A block that takes only part of a line's sector leaves the rest to be fetched again, from L2, by its neighbours.
  const bool shares = !plan.along_terms && plan.output_lanes < problem.kept[0].extent;
  const double refetches = shares ? max(least_run_bytes / (plan.output_lanes * size_of(problem.x_type)), 1) : 1;
  return {plan.tiles, plan.threads(), reduce_blocks_per_sm * reduce_threads / plan.threads(),
          latency,    instructions,   element_memory_slowdown * refetches * problem.bytes() + scattered_bytes(problem)};
}

}  // namespace

double estimated_microseconds(const ReduceProblem& problem, const ReducePlan& plan) {
  constexpr double per_round = 0.4, per_output = 0.2, longer_start = 0.7, second_kernel = 2.2;
  const bool indexes = finds_index(problem.reduction);
  const int length = vector_length(size_of(problem.x_type));
  const auto rounds = static_cast<double>(ceil_div(plan.units, plan.term_lanes * plan.splits));
  const double outputs = static_cast<double>(plan.output_lanes * (plan.along_terms ? 1 : length)) / reduce_threads;
  // A load of which no term exists is issued all the same, but not combined.
  const double loads = plan.along_terms ? reduce_loads : static_cast<double>(min(problem.reduced.count, reduce_loads));
  const double to_load_a_term = plan.aligned ? 0 : plan.mostly_whole ? 1 : 6;
  const double round = 95 + instructions_to_divide(problem.reduced) +
                       length * (loads * instructions_per_term(problem) + reduce_loads * to_load_a_term);
  const double instructions =
      (indexes ? 400 : 150) + rounds * round + outputs * (30 + instructions_to_divide(problem.kept));
  // Fewer blocks than the GPU holds have too few loads in flight to keep the memory busy.
  const std::int64_t blocks = plan.tiles * plan.splits;
  const double fill = static_cast<double>(blocks) / (reduce_blocks_per_sm * gpu::usable(problem.device).sm_count);
  const double memory_slowdown = 1 + 0.25 * max(1 - fill, 0);
  const GridWork work{blocks,
                      reduce_threads,
                      reduce_blocks_per_sm / (plan.aligned && !indexes ? 1 : 2),
                      per_tile + rounds * per_round + outputs * per_output,
                      instructions,
                      memory_slowdown * problem.bytes() + scattered_bytes(problem)};
  return longer_start + microseconds_of(problem, work) + (plan.splits > 1 ? second_kernel : 0);
}

double estimated_microseconds(const ReduceProblem& problem, const DirectReducePlan& plan) {
  if (plan.only_clears) return streaming_microseconds(problem.device, problem.bytes());
  return microseconds_of(problem, plan.has_few_terms ? few_terms_work(problem, plan) : direct_work(problem, plan));
}

}  // namespace estoc::detail

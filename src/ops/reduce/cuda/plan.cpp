#include "ops/reduce/cuda/plan.hpp"

#include <bit>
#include <cstdlib>

#include "cuda/backend.hpp"
#include "ops/reduce/reducers.hpp"

namespace estoc::detail {
namespace {

constexpr int warp = 32;

/// The power of two at or below `value`, held between two others.
int lanes_for(std::int64_t value, int least, int most) {
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(min(max(value, least), most))));
}

template <class Place>
std::int64_t least_stride(const AxisList<Place>& axes) {
  return axes[0].stride.x == 0 ? INT64_MAX : axes[0].stride.x;
}

bool runs_along_terms(const ReduceProblem& problem) {
  return problem.reduced.count > 0 &&
         (problem.kept.rank == 0 || least_stride(problem.reduced) < least_stride(problem.kept));
}

template <class Place>
bool keeps_alignment(const AxisList<Place>& axes, int first, int length) {
  for (int axis = first; axis < axes.rank; ++axis) {
    if (axes[axis].stride.x % length != 0) return false;
  }
  return true;
}

/// `line` is the first reduced axis, in vectors if they run along it. With a `run` of 0, a unit is one step of it.
void count_units(ReducePlan& plan, const ReduceProblem& problem, std::int64_t line, int run, int step) {
  const std::int64_t units = run == 0 ? line : ceil_div(line, run * reduce_loads) * run;
  plan.load_reach = run * step;
  plan.run_mask = -run;
  plan.unit_line = FastDivisor(static_cast<std::uint64_t>(max(units, 1)));
  plan.units = line == 0 ? 0 : problem.reduced.count / problem.reduced[0].extent * units;
}

/// Outputs never overlap, so they leave no gaps if the last is no further on than their number.
bool has_packed_output(const AxisList<OutputPlace>& kept) {
  std::int64_t last = 0;
  for (int axis = 0; axis < kept.rank; ++axis) {
    if (kept[axis].stride.out < 0) return false;
    last += (kept[axis].extent - 1) * kept[axis].stride.out;
  }
  return kept.origin.out == 0 && last == kept.count - 1;
}

void divide_along_terms(ReducePlan& plan, const ReduceProblem& problem, int length) {
  const std::int64_t line = ceil_div(problem.reduced[0].extent, length);
  const bool long_lines = line >= 2 * warp * reduce_loads;
  count_units(plan, problem, line, long_lines ? warp : 0, length);
  plan.outputs = problem.kept.count;
  plan.output_line = FastDivisor(static_cast<std::uint64_t>(problem.kept[0].extent));
  // Lanes should have a few units each, but read 64 bytes together, and not stand idle for lack of outputs.
  const int lanes = reduce_threads * (long_lines ? 1 : reduce_loads);
  const int fewest = long_lines ? warp : lanes_for(plan.units, 1, 4);
  plan.term_lanes =
      lanes_for(max(plan.units / (long_lines ? 16 : 4), min(plan.units, lanes / plan.outputs)), fewest, reduce_threads);
  plan.output_lanes = lanes / plan.term_lanes;
}

void divide_along_outputs(ReducePlan& plan, const ReduceProblem& problem, int length) {
  const std::int64_t line = ceil_div(problem.kept[0].extent, length);
  plan.outputs = problem.kept.count / problem.kept[0].extent * line;
  plan.output_line = FastDivisor(static_cast<std::uint64_t>(line));
  const int widest = reduce_threads / lanes_for(problem.reduced.count / (4 * reduce_loads), 1, 8);
  plan.output_lanes = lanes_for(2 * plan.outputs - 1, 1, widest);
  plan.term_lanes = reduce_threads / plan.output_lanes;
  const std::int64_t terms = problem.reduced[0].extent;
  count_units(plan, problem, terms, lanes_for(min(32 / plan.output_lanes, terms / (4 * reduce_loads)), 1, 32), 1);
}

/// Leaves the plan as it is if the outputs are too many to number in 32 bits.
void divide_few_terms(DirectReducePlan& plan, const ReduceProblem& problem) {
  constexpr std::int64_t short_run = 8;
  const std::int64_t extent = problem.kept[0].extent;
  const std::int64_t run = has_transposed_output(problem) && extent > 2 * short_run ? short_run : extent;
  const std::int64_t count = problem.kept.count / extent * round_up(extent, run);
  if (count > INT32_MAX) return;
  const auto divisor = [](std::int64_t value) { return FastDivisor(static_cast<std::uint32_t>(value)); };
  plan.has_few_terms = true;
  plan.order = {divisor(run), divisor(problem.kept[1].extent), divisor(ceil_div(extent, run)),
                static_cast<std::uint32_t>(count)};
  plan.output_lanes = reduce_threads * reduce_loads;
  plan.tiles = ceil_div(count, plan.output_lanes);
}

}  // namespace

bool has_transposed_output(const ReduceProblem& problem) {
  constexpr int sector_bytes = 32;
  const auto bytes_apart = [&](int axis) {
    return std::abs(problem.kept[axis].stride.out) * size_of(problem.out_type);
  };
  return problem.kept.rank > 1 && bytes_apart(0) >= sector_bytes && bytes_apart(1) < sector_bytes;
}

ReducePlan plan_reduction(const ReduceProblem& problem, bool may_split) {
  const int length = vector_length(size_of(problem.x_type));
  ReducePlan plan{.along_terms = runs_along_terms(problem)};
  plan.along_terms ? divide_along_terms(plan, problem, length) : divide_along_outputs(plan, problem, length);
  const auto in_vectors = [&](const auto& axis) { return axis.stride.x == 1 && axis.extent % length == 0; };
  plan.aligned =
      (plan.along_terms ? in_vectors(problem.reduced[0]) : in_vectors(problem.kept[0])) &&
      reinterpret_cast<std::uintptr_t>(problem.x) % static_cast<std::uintptr_t>(length * size_of(problem.x_type)) ==
          0 &&
      keeps_alignment(problem.reduced, plan.along_terms ? 1 : 0, length) &&
      keeps_alignment(problem.kept, plan.along_terms ? 0 : 1, length);
  const bool has_long_lines = plan.along_terms
                                  ? problem.reduced[0].stride.x == 1 && plan.load_reach > 0
                                  : problem.kept[0].stride.x == 1 && problem.kept[0].extent >= 4 * warp * length;
  plan.mostly_whole = has_long_lines && size_of(problem.x_type) <= widest_in_whole_vectors;

  plan.tiles = ceil_div(plan.outputs, plan.output_lanes);
  if (may_split) {
    // As many blocks as run at once, if each has enough rounds to be worth a second kernel. One round of unaligned
    // loads, or of comparisons, takes about as long as that kernel.
    const bool slow_rounds = !plan.aligned || picks_a_term(problem.reduction);
    const int fewest_rounds = slow_rounds && plan.rounds() > 2 ? 1 : 4;
    const std::int64_t to_fill = reduce_blocks_per_sm * gpu::usable(problem.device).sm_count / plan.tiles;
    plan.splits = static_cast<int>(
        min(max(max(min(to_fill, plan.rounds() / fewest_rounds), plan.accurate_splits()), 1), 1 << 15));
  }
  // A position in a run gives an index only if the whole run lies along one line.
  if (finds_index(problem.reduction) && problem.reduced.rank > 1) plan.run_rounds = 1;
  plan.shuffles = plan.along_terms && plan.term_lanes <= 32 && plan.units <= plan.run_rounds * plan.term_lanes;
  plan.tiles_at_once = min(plan.tiles, INT32_MAX / plan.splits);
  // Only the copies of a contraction have this limit.
  if (const int sms = problem.limits.max_sms; sms > 0) plan.tiles_at_once = min(plan.tiles, max(sms / plan.splits, 1));
  plan.order = plan.along_terms ? LinearSwizzle(plan.tiles_at_once, plan.splits)
                                : LinearSwizzle(plan.splits, plan.tiles_at_once);
  return plan;
}

DirectReducePlan plan_direct_reduction(const ReduceProblem& problem) {
  DirectReducePlan plan{.along_terms = runs_along_terms(problem)};
  // Outputs that fill the GPU by themselves need only the lanes that make a warp's loads contiguous.
  const std::int64_t to_fill =
      reduce_blocks_per_sm * reduce_threads * gpu::usable(problem.device).sm_count / problem.kept.count;
  const std::int64_t useful = max(to_fill, plan.along_terms ? warp : 1);
  plan.term_lanes =
      lanes_for(min(2 * ceil_div(problem.reduced.count, reduce_loads) - 1, useful), 1, direct_reduce_threads);
  plan.output_lanes = max(reduce_threads / plan.term_lanes, 1);
  plan.tiles = ceil_div(problem.kept.count, plan.output_lanes);
  if (problem.reduced.count < reduce_loads && to_fill == 0) divide_few_terms(plan, problem);
  plan.only_clears = finds_index(problem.reduction) && problem.reduced.count == 1 && has_packed_output(problem.kept);
  return plan;
}

}  // namespace estoc::detail

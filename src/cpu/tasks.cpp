#include "cpu/tasks.hpp"

#include <limits>

#include <estoc/buffer.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "cpu/threads.hpp"

namespace estoc::detail::cpu {
namespace {

/// It is kept between calls, because faulting fresh pages in costs more than a small product.
float* scratch_of_this_caller(std::int64_t floats) {
  thread_local Buffer scratch;
  const std::size_t bytes = floats * sizeof(float);
  if (scratch.size() < bytes) scratch = Buffer(Device::cpu(), bytes);
  return static_cast<float*>(scratch.data());
}

}  // namespace

GemmProblem transposed(const GemmProblem& problem) {
  GemmProblem result = problem;
  result.m = problem.n;
  result.n = problem.m;
  result.a = problem.b.transposed();
  result.b = problem.a.transposed();
  result.c = problem.c.transposed();
  result.bias = problem.bias.transposed();
  result.d = problem.d.transposed();
  return result;
}

int useful_threads(const GemmProblem& problem) {
  // Reading or writing an element takes about as long as 8 multiply-adds, and waking a thread as long as 200,000.
  const auto padded = [](std::int64_t extent) { return static_cast<double>(extent + 8); };
  const double terms = static_cast<double>(problem.batches) * padded(problem.m) * padded(problem.n) * padded(problem.k);
  return thread_count(problem.allowance.max_threads, static_cast<std::int64_t>(min(terms / 2e5, 1e6)));
}

TaskGrid cut_into_tasks(const GemmProblem& problem, std::int64_t most_rows, std::int64_t most_columns,
                        std::int64_t column_step) {
  // Packing a row or a column takes about as long as multiplying it by this many others.
  constexpr std::int64_t packing_cost = 24;
  const int threads = useful_threads(problem);
  const std::int64_t least_down = ceil_div(problem.m, most_rows);
  const std::int64_t least_across = ceil_div(problem.n, most_columns);
  TaskGrid best;
  double least_time = std::numeric_limits<double>::infinity();
  for (std::int64_t down = least_down; down < least_down + threads && down <= problem.m; ++down) {
    // Tasks run in waves, so cut as finely across as fills the last wave.
    const std::int64_t bands = problem.batches * down;
    const std::int64_t across = round_up(bands * least_across, threads) / bands;
    const TaskGrid grid{threads, ceil_div(problem.m, down), round_up(ceil_div(problem.n, across), column_step)};
    const std::int64_t waves = ceil_div(bands * ceil_div(problem.n, grid.columns), threads);
    const double time = static_cast<double>(waves) *
                        static_cast<double>(grid.rows * grid.columns + packing_cost * (grid.rows + grid.columns));
    if (time >= least_time) continue;
    least_time = time;
    best = grid;
  }
  return best;
}

void run_tasks(const GemmProblem& problem, const TaskGrid& grid, std::int64_t scratch_floats,
               const std::function<void(const Region&, float*)>& task) {
  const std::int64_t down = ceil_div(problem.m, grid.rows);
  const std::int64_t across = ceil_div(problem.n, grid.columns);
  const std::int64_t tasks = problem.batches * down * across;
  const auto threads = static_cast<int>(min(grid.threads, tasks));
  // Whole pages, so that no core's prefetcher takes lines from its neighbour.
  const std::int64_t share = round_up(scratch_floats, 1024) + 1024;
  float* const scratch = scratch_of_this_caller(threads * share);
  share_out(tasks, threads, [&](std::int64_t index, int thread) {
    const std::int64_t top = index / across % down * grid.rows;
    const std::int64_t left = index % across * grid.columns;
    task({index / across / down, top, left, min(grid.rows, problem.m - top), min(grid.columns, problem.n - left)},
         scratch + thread * share);
  });
}

}  // namespace estoc::detail::cpu

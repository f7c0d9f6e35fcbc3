#include "ops/gemm/cpu/tasks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <estoc/buffer.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "cpu/parts.hpp"
#include "cpu/threads.hpp"

namespace estoc::detail::cpu {
namespace {

/// It is kept between calls, because faulting fresh pages in costs more than a small product.
std::byte* scratch_of_this_caller(std::size_t bytes) {
  thread_local Buffer scratch;
  if (scratch.size() < bytes) scratch = Buffer(Device::cpu(), bytes);
  return static_cast<std::byte*>(scratch.data());
}

/// In multiply-adds. Reading or writing an element takes about as long as 8.
double work_of(const GemmProblem& problem) {
  const auto padded = [](std::int64_t extent) { return static_cast<double>(extent + 8); };
  return static_cast<double>(problem.batches) * padded(problem.m) * padded(problem.n) * padded(problem.k);
}

double work_of(std::span<const GemmProblem> problems) {
  double work = 0;
  for (const GemmProblem& problem : problems) work += work_of(problem);
  return work;
}

/// A group's problem is batch 1 if any of it starts inside a byte, as `starting_at` explains.
std::int64_t first_batch(const GemmProblem& problem) {
  const auto shifted = [](const ScaledMatrix& operand) {
    return starts_inside_a_byte(operand.values) || starts_inside_a_byte(operand.zeros);
  };
  return problem.batches == 1 && (shifted(problem.a) || shifted(problem.b)) ? 1 : 0;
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

int useful_threads(std::span<const GemmProblem> problems) {
  constexpr double work_worth_a_thread = 2e5;
  const auto shares = static_cast<std::int64_t>(min(work_of(problems) / work_worth_a_thread, 1e6));
  return thread_count(problems.front().limits.max_threads, shares);
}

TaskGrid cut_into_tasks(const GemmProblem& problem, int threads, std::int64_t most_rows, std::int64_t most_columns,
                        std::int64_t column_step, bool rows_may_vary) {
  // Packing a row or a column takes about as long as multiplying it by this many others.
  constexpr std::int64_t packing_cost = 24;
  const std::int64_t least_down = ceil_div(problem.m, most_rows);
  const std::int64_t least_across = ceil_div(problem.n, most_columns);
  TaskGrid best;
  double least_time = std::numeric_limits<double>::infinity();
  for (std::int64_t down = least_down; down < least_down + (rows_may_vary ? threads : 1) && down <= problem.m; ++down) {
    // Tasks run in waves, so cut as finely across as fills the last wave.
    const std::int64_t bands = problem.batches * down;
    const std::int64_t across = round_up(bands * least_across, threads) / bands;
    const TaskGrid grid{ceil_div(problem.m, down), round_up(ceil_div(problem.n, across), column_step)};
    const std::int64_t waves = ceil_div(bands * ceil_div(problem.n, grid.columns), threads);
    const double time = static_cast<double>(waves) *
                        static_cast<double>(grid.rows * grid.columns + packing_cost * (grid.rows + grid.columns));
    if (time >= least_time) continue;
    least_time = time;
    best = grid;
  }
  return best;
}

std::int64_t Job::tasks() const {
  return ceil_div(problem_.batches, grid_.batches) * ceil_div(problem_.m, grid_.rows) *
         ceil_div(problem_.n, grid_.columns);
}

Region Job::task(std::int64_t index) const {
  const std::int64_t down = ceil_div(problem_.m, grid_.rows);
  const std::int64_t across = ceil_div(problem_.n, grid_.columns);
  const std::int64_t top = index / across % down * grid_.rows;
  const std::int64_t left = index % across * grid_.columns;
  return {first_batch(problem_) + index / across / down * grid_.batches, top, left, min(grid_.rows, problem_.m - top),
          min(grid_.columns, problem_.n - left)};
}

double Job::work_per_task() const { return work_of(problem_) / static_cast<double>(tasks()); }

void run_jobs(std::span<const GemmProblem> problems,
              const std::function<std::unique_ptr<Job>(const GemmProblem&, int threads)>& job_for) {
  if (problems.empty()) return;
  const int team = useful_threads(problems);
  // Where there are many problems, threads end together if no task is over a quarter of a thread's work, and the
  // largest come first.
  const double most_work = work_of(problems) / (4 * team);
  std::vector<std::unique_ptr<Job>> jobs;
  jobs.reserve(problems.size());
  for (const GemmProblem& problem : problems) {
    jobs.push_back(job_for(problem, static_cast<int>(min(team, std::ceil(work_of(problem) / most_work)))));
  }
  std::sort(jobs.begin(), jobs.end(),
            [](const auto& first, const auto& second) { return first->work_per_task() > second->work_per_task(); });

  TaskNumbers numbers;
  std::size_t bytes = 0;
  for (const auto& job : jobs) {
    numbers.add_part(job->tasks());
    bytes = max(bytes, job->scratch_bytes());
  }
  const auto threads = static_cast<int>(min(team, numbers.total()));
  // Whole pages, so that no core's prefetcher takes lines from its neighbour.
  constexpr std::size_t page = 4096;
  const std::size_t share = round_up(bytes, page) + page;
  std::byte* const scratch = scratch_of_this_caller(threads * share);
  const auto run = [&](std::int64_t number, int thread) {
    const auto [job, index] = numbers.locate(number);
    jobs[job]->run(jobs[job]->task(index), scratch + thread * share);
  };
  share_out(numbers.total(), threads, run, jobs.size() > 1);
}

}  // namespace estoc::detail::cpu

// A GEMM is cut into rectangles of D. One thread does all of a rectangle, in scratch memory of its own, so threads
// never wait for each other and the bits do not depend on how many there are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "ops/gemm/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// The problem whose D is the transpose of this one's.
GemmProblem transposed(const GemmProblem& problem);

/// As many as the work repays, and the caller allows.
int useful_threads(std::span<const GemmProblem> problems);

/// The size of a task.
struct TaskGrid {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t batches = 1;  // The last task may have fewer.
};

/// The cut that `threads` end soonest, among those with at most `most_rows` by `most_columns` in a task. A task is a
/// whole number of `column_step` wide. Unless `rows_may_vary`, the threads change only how the columns are cut.
TaskGrid cut_into_tasks(const GemmProblem& problem, int threads, std::int64_t most_rows, std::int64_t most_columns,
                        std::int64_t column_step, bool rows_may_vary);

/// A dense problem, cut into tasks.
class Job {
 public:
  Job(const GemmProblem& problem, const TaskGrid& grid) : problem_(problem), grid_(grid) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  [[nodiscard]] const GemmProblem& problem() const { return problem_; }
  [[nodiscard]] const TaskGrid& grid() const { return grid_; }
  [[nodiscard]] std::int64_t tasks() const;
  [[nodiscard]] Region task(std::int64_t index) const;
  [[nodiscard]] double work_per_task() const;

  [[nodiscard]] virtual std::size_t scratch_bytes() const = 0;
  /// It must not throw. `scratch` is aligned to a cache line.
  virtual void run(const Region& task, void* scratch) const = 0;

 protected:
  GemmProblem problem_;
  TaskGrid grid_;
};

/// Runs the tasks of all the problems on one team of threads. `job_for` is told how many should share each problem.
void run_jobs(std::span<const GemmProblem> problems,
              const std::function<std::unique_ptr<Job>(const GemmProblem&, int threads)>& job_for);

}  // namespace estoc::detail::cpu

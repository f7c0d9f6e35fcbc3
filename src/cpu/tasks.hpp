// A GEMM is cut into rectangles of D. One thread does all of a rectangle, in scratch memory of its own, so threads
// never wait for each other and the bits do not depend on how many there are.
#pragma once

#include <cstdint>
#include <functional>

#include "cpu/routines.hpp"

namespace estoc::detail::cpu {

/// The problem whose D is the transpose of this one's.
GemmProblem transposed(const GemmProblem& problem);

/// As many as the work repays, and the caller allows.
int useful_threads(const GemmProblem& problem);

struct TaskGrid {
  int threads = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// The cut that ends soonest, among those with at most `most_rows` by `most_columns` in a task. A task is a whole
/// number of `column_step` wide.
TaskGrid cut_into_tasks(const GemmProblem& problem, std::int64_t most_rows, std::int64_t most_columns,
                        std::int64_t column_step);

/// Calls `task`, which must not throw, on each rectangle, with scratch memory aligned to a cache line.
void run_tasks(const GemmProblem& problem, const TaskGrid& grid, std::int64_t scratch_floats,
               const std::function<void(const Region&, float*)>& task);

}  // namespace estoc::detail::cpu

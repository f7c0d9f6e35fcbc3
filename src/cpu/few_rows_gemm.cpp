// The path for a few rows times a matrix or, by transposing, a matrix times a few columns. Only the few are packed.
#include <algorithm>

#include <estoc/numeric/arithmetic.hpp>

#include "cpu/drivers.hpp"
#include "cpu/tasks.hpp"
#include "message.hpp"

namespace estoc::detail::cpu {
namespace {

GemmProblem with_few_rows(const GemmProblem& problem) { return problem.n < problem.m ? transposed(problem) : problem; }

}  // namespace

std::string few_rows_refusal(const GemmProblem& problem, const Routines& routines) {
  if (problem.allowance.batch_invariant)
    return "batch_invariant is set, but more rows would be summed in another order";
  const GemmProblem few = with_few_rows(problem);
  const char* const name = few.m == problem.m ? "b" : "a";
  const bool along_k = lies_by_columns(few.b.values);
  if (const std::int64_t most = along_k ? most_dot_rows : most_few_rows; few.m > most) {
    return message("d is ", Dims{problem.m, problem.n}, ", but with ", name, " in this order it must have at most ",
                   most, few.m == problem.m ? " rows" : " columns");
  }
  if ((along_k ? few.b.values.row_stride : few.b.values.column_stride) != 1) {
    return message(name, " has no stride of 1, but it is read where it lies");
  }
  const Blocking& blocking = along_k ? few.b.rows : few.b.columns;
  if (few.b.scales.present() && !blocking.uniform_over(routines.tile_columns, along_k ? few.k : few.n)) {
    return message(name, "'s block and origin are ", blocking.block, " and ", blocking.origin,
                   " along its contiguous axis, but they must be multiples of ", routines.tile_columns);
  }
  return {};
}

void few_rows_gemm(const GemmProblem& problem, const Routines& routines) {
  const GemmProblem few = with_few_rows(problem);
  // Whichever of the packed rows and the sums is read again and again should stay in L1, but B is read a run of this
  // length at a time, and short runs come slowly from memory.
  const std::int64_t length = few.m == 1 ? 4096 : few.m == 2 ? 2048 : 1024;
  const TaskGrid grid = cut_into_tasks(few, few.m, length, routines.tile_columns);
  const std::int64_t a_floats = min(length, round_up(few.k, routines.tile_columns)) + 16;
  const std::int64_t sum_floats = grid.columns + 16;
  const std::int64_t rows = round_up(few.m, 4);
  run_tasks(few, grid, rows * (a_floats + sum_floats), [&](const Region& task, float* memory) {
    const Panels a{memory, a_floats, routines.tile_columns};
    const Panels sums{memory + rows * a_floats, sum_floats, routines.tile_columns};
    std::fill_n(sums.data, task.rows * sum_floats, 0.0F);
    for (std::int64_t k = 0; k < few.k; k += length) {
      const std::int64_t depth = min(length, few.k - k);
      routines.pack(few.a, {task.batch, task.top, k, task.rows, depth}, a);
      routines.multiply_few_rows(a, task.rows, few.b, {task.batch, k, task.left, depth, task.columns}, sums);
    }
    for (std::int64_t left = 0; left < task.columns; left += most_line) {
      routines.finish(few, {task.batch, task.top, task.left + left, task.rows, min(most_line, task.columns - left)},
                      {sums.data + left, sums.row_pitch, sums.panel_pitch});
    }
  });
}

}  // namespace estoc::detail::cpu

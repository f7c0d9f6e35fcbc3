#include <utility>

#include <estoc/numeric/arithmetic.hpp>

#include "cpu/drivers.hpp"
#include "cpu/threads.hpp"
#include "reference/definitions.hpp"

namespace estoc::detail::cpu {
namespace {

QuantizeProblem read_along_rows(QuantizeProblem problem) {
  if (!lies_by_columns(problem.x)) return problem;
  std::swap(problem.rows, problem.columns);
  problem.x = problem.x.transposed();
  problem.out = problem.out.transposed();
  return problem;
}

}  // namespace

void quantize(const QuantizeProblem& problem, const Routines& routines) {
  const QuantizeProblem oriented = read_along_rows(problem);
  const ScaledMatrix& out = oriented.out;
  // A task is as many whole blocks as fit in a line.
  const Blocking groups{max(most_line / out.columns.block, 1) * out.columns.block, out.columns.origin};
  const std::int64_t down = out.rows.count(oriented.rows);
  const std::int64_t across = groups.count(oriented.columns);
  const std::int64_t tasks = oriented.batches * down * across;
  constexpr std::int64_t elements_worth_a_thread = 16384;
  const std::int64_t shares = oriented.batches * oriented.rows * oriented.columns / elements_worth_a_thread;
  share_out(tasks, thread_count(problem.max_threads, min(tasks, shares)), [&](std::int64_t task, int /*thread*/) {
    const BlockRange rows(out.rows, task / across % down, oriented.rows);
    const BlockRange columns(groups, task % across, oriented.columns);
    routines.quantize(oriented, {task / across / down, rows.begin, columns.begin, rows.end - rows.begin,
                                 columns.end - columns.begin});
  });
}

}  // namespace estoc::detail::cpu

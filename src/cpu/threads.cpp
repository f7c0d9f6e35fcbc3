#include "cpu/threads.hpp"

#include <omp.h>
#include <sched.h>

#include <algorithm>

#include <estoc/numeric/arithmetic.hpp>

#include "cpu/fork.hpp"

namespace estoc::detail::cpu {
namespace {

#if defined(__linux__)
int current_core() { return sched_getcpu(); }

/// Linux often wakes a worker on the core of the thread that woke it. OpenMP's waits spin, so the two would then lose
/// whole time slices to each other. Such a worker steps aside, and keeps the affinity that it had.
void keep_clear_of(int callers_core) {
  if (omp_get_thread_num() == 0) return;
  cpu_set_t allowed;
  if (callers_core < 0 || current_core() != callers_core || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(callers_core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
int current_core() { return -1; }
void keep_clear_of(int /*callers_core*/) {}
#endif

}  // namespace

int thread_count(int max_threads, std::int64_t tasks) {
  if (tasks <= 1) return 1;
  int allowed = omp_get_max_threads();
  // OpenMP ends the process if it cannot start a thread, so a huge limit is not taken at its word.
  if (max_threads > allowed) allowed = std::max(allowed, omp_get_num_procs());
  if (max_threads > 0) allowed = std::min(allowed, max_threads);
  return static_cast<int>(min(tasks, allowed));
}

void share_out(std::int64_t tasks, int threads, const std::function<void(std::int64_t, int)>& task, bool uneven) {
  if (threads == 1) {
    for (std::int64_t index = 0; index < tasks; ++index) task(index, 0);
    return;
  }
  lead_team([&] {
    const int callers_core = current_core();
#pragma omp parallel num_threads(threads)
    {
      keep_clear_of(callers_core);
#pragma omp for schedule(dynamic, uneven ? 1 : ceil_div(tasks, 16 * threads)) nowait
      for (std::int64_t index = 0; index < tasks; ++index) task(index, omp_get_thread_num());
    }
  });
}

std::pair<std::size_t, std::int64_t> TaskNumbers::locate(std::int64_t number) const {
  const auto part = static_cast<std::size_t>(std::upper_bound(ends_.begin(), ends_.end(), number) - ends_.begin());
  return {part, part == 0 ? number : number - ends_[part - 1]};
}

}  // namespace estoc::detail::cpu

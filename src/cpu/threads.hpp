#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

namespace estoc::detail::cpu {

/// How many threads to start for `tasks` pieces of work, given the caller's `max_threads`.
inline int thread_count(int max_threads, std::int64_t tasks) {
  // OpenMP ends the process if it cannot start a thread, so a huge limit is not taken at its word.
  const int allowed = max_threads == 0 ? omp_get_max_threads()
                                       : std::min(max_threads, std::max(omp_get_max_threads(), omp_get_num_procs()));
  return static_cast<int>(std::clamp<std::int64_t>(tasks, 1, allowed));
}

}  // namespace estoc::detail::cpu

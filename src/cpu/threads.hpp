#pragma once

#include <cstdint>
#include <functional>

namespace estoc::detail::cpu {

/// How many threads to start for `tasks` pieces of work, given the caller's `max_threads`.
int thread_count(int max_threads, std::int64_t tasks);

/// Calls `task(index, thread)`, which must not throw, for each index below `tasks`. Threads take them as they come
/// free.
void share_out(std::int64_t tasks, int threads, const std::function<void(std::int64_t, int)>& task);

}  // namespace estoc::detail::cpu

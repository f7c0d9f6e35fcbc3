#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace estoc::detail::cpu {

/// How many threads to start for `tasks` pieces of work, given the caller's `max_threads`.
int thread_count(int max_threads, std::int64_t tasks);

/// Calls `task(index, thread)`, which must not throw, for each index below `tasks`. Threads take them as they come
/// free: several at a time, unless they are `uneven`.
void share_out(std::int64_t tasks, int threads, const std::function<void(std::int64_t, int)>& task,
               bool uneven = false);

/// One numbering for the tasks of several parts.
class TaskNumbers {
 public:
  void add_part(std::int64_t tasks) { ends_.push_back(total() + tasks); }

  [[nodiscard]] std::int64_t total() const { return ends_.empty() ? 0 : ends_.back(); }
  /// The part, and the task's index in it.
  [[nodiscard]] std::pair<std::size_t, std::int64_t> locate(std::int64_t number) const;

 private:
  std::vector<std::int64_t> ends_;
};

}  // namespace estoc::detail::cpu

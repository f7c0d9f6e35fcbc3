#include "cpu/fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <fstream>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>

namespace estoc::detail::cpu {
namespace {

/// A new thread, of which OpenMP knows nothing, to run the regions of the one that forked. It is never destroyed.
class Deputy {
 public:
  Deputy() {
    std::thread([this] { serve(); }).detach();
  }

  void run(const std::function<void()>& region) {
    std::unique_lock lock(mutex_);
    region_ = &region;
    changed_.notify_one();
    changed_.wait(lock, [this] { return region_ == nullptr; });
  }

 private:
  [[noreturn]] void serve() {
    for (std::unique_lock lock(mutex_);; changed_.notify_one()) {
      changed_.wait(lock, [this] { return region_ != nullptr; });
      (*region_)();
      region_ = nullptr;
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* region_ = nullptr;
};

/// No handler sees a fork that came before the library was loaded, but Linux marks the process with PF_FORKNOEXEC.
bool forked_before_loading() {
#if defined(__linux__)
  if (gettid() != getpid()) return false;
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));  // The program's name may hold spaces.
  constexpr int fields_before_flags = 6;
  constexpr unsigned forked_without_exec = 0x40;
  for (int field = 0; field < fields_before_flags; ++field) fields >> line;
  unsigned flags = 0;
  fields >> flags;
  return (flags & forked_without_exec) != 0;
#else
  return false;
#endif
}

thread_local bool forked_since_loading = false;
Deputy* deputy = nullptr;  // Only one of a process's threads can have come through a fork.

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  forked_since_loading = true;
  deputy = nullptr;
});

}  // namespace

void lead_team(const std::function<void()>& region) {
  thread_local const bool forked_earlier = forked_before_loading();
  if (!forked_since_loading && !forked_earlier) return region();
  if (deputy == nullptr) deputy = new Deputy;
  deputy->run(region);
}

}  // namespace estoc::detail::cpu

#include "fiber.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <boost/context/detail/fcontext.hpp>
#include <cstdint>
#include <new>
#include <vector>

// Weak, so that one build of the simulator serves programs with and without the sanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** state, const void* stack, std::size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* state, const void** old_stack, std::size_t* old_bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, std::size_t bytes);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace estoc::sim::detail {
namespace {

namespace context = boost::context::detail;

constexpr std::size_t stack_bytes = Fiber::stack_bytes;

bool sanitized() { return __sanitizer_start_switch_fiber != nullptr; }

class StackPool {
 public:
  StackPool() = default;
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  ~StackPool() {
    for (std::byte* stack : idle_) munmap(stack, stack_bytes);
    mapped -= static_cast<int>(idle_.size());
  }

  std::byte* take() {
    if (idle_.empty()) return map();
    std::byte* stack = idle_.back();
    idle_.pop_back();
    return stack;
  }

  void put_back(std::byte* stack) { idle_.push_back(stack); }

 private:
  static std::byte* map() {
    void* stack = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) throw std::bad_alloc();
    // A guard page costs two of the 65,530 mappings that Linux allows a process, so only the first stacks get one.
    if (++mapped <= 8192) mprotect(stack, static_cast<std::size_t>(getpagesize()), PROT_NONE);
    return static_cast<std::byte*>(stack);
  }

  static inline std::atomic<int> mapped = 0;
  std::vector<std::byte*> idle_;
};

thread_local StackPool stacks;

}  // namespace

void Fiber::start() {
  stack_ = stacks.take();
  // The tops of stacks would otherwise all compete for the same few sets of the cache.
  const std::size_t bytes = stack_bytes - reinterpret_cast<std::uintptr_t>(stack_) / stack_bytes % 64 * 320;
  context_ = context::make_fcontext(stack_ + bytes, bytes, [](context::transfer_t from) {
    auto& self = *static_cast<Fiber*>(from.data);
    self.arrive_from_host(from.fctx, nullptr);
    self.body_();
    self.end();
  });
}

void Fiber::release() {
  if (stack_ == nullptr) return;
  if (sanitized()) {
    // The frames that never returned lie above the saved context, and are still marked.
    auto* lowest = static_cast<std::byte*>(context_);
    __asan_unpoison_memory_region(lowest, static_cast<std::size_t>(stack_ + stack_bytes - lowest));
  }
  stacks.put_back(stack_);
  stack_ = nullptr;
}

void Fiber::resume(void (*body)()) {
  body_ = body;
  if (stack_ == nullptr) start();
  void* state = nullptr;
  if (sanitized()) __sanitizer_start_switch_fiber(&state, stack_, stack_bytes);
  context_ = context::jump_fcontext(context_, this).fctx;
  if (sanitized()) __sanitizer_finish_switch_fiber(state, nullptr, nullptr);
  if (ended_) release();
}

void Fiber::arrive_from_host(void* host, void* sanitizer_state) {
  if (sanitized()) __sanitizer_finish_switch_fiber(sanitizer_state, &host_stack_, &host_stack_bytes_);
  context_ = host;
}

void Fiber::suspend() {
  void* state = nullptr;
  if (sanitized()) __sanitizer_start_switch_fiber(ended_ ? nullptr : &state, host_stack_, host_stack_bytes_);
  void* host = context::jump_fcontext(context_, nullptr).fctx;
  arrive_from_host(host, state);
}

void Fiber::end() {
  ended_ = true;
  suspend();
  __builtin_unreachable();
}

}  // namespace estoc::sim::detail

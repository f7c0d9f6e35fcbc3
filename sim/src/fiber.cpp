#include "fiber.hpp"

#include <boost/context/detail/fcontext.hpp>
#include <cstdint>

#include "mapping_pool.hpp"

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

thread_local MappingPool<std::size_t{64} << 10, stack_bytes, 0> stacks;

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

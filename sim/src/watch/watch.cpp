#include "watch/watch.hpp"

#include <algorithm>

#include <estoc/sim/instructions.hpp>

#include "scheduler.hpp"
#include "watch/hooks.hpp"

namespace estoc::sim::detail {
namespace {

Thread* thread_in_kernel() {
  return running_thread != nullptr && !running_thread->is_in_simulator ? running_thread : nullptr;
}

bool is_a_request(Access kind) {
  return kind == Access::load || kind == Access::load_matrices || (writes(kind) && kind <= Access::copy_async);
}

}  // namespace

std::atomic<bool> hooks_are_on = true;

void watch_shared(Thread& self, Access kind, const Block& owner, std::uint32_t offset, std::uint32_t bytes,
                  Mbarrier* landing) {
  RaceDetector* const races = races_of(self);
  if (races == nullptr) return;
  races->access(self, kind, owner, offset, bytes, self.site(), landing);
  if (profiled_counts != nullptr && is_a_request(kind)) {
    self.warp->requests.add(self.lane, self.site(), Space::shared, writes(kind), offset, bytes);
  }
}

void watch_global(Thread& self, bool writes, const void* address, std::size_t bytes) {
  const RaceDetector* const races = races_of(self);
  if (races == nullptr) return;
  const auto first = reinterpret_cast<std::uintptr_t>(address);
  Scheduler& scheduler = scheduler_of(self);
  if (scheduler.is_dependent() && !races->follows_previous_kernel(self) && (writes || !self.allows_stale_reads))
    previous_footprint().require_apart(first, bytes, writes);
  scheduler.footprint().add(first, bytes, writes, self.site());
}

void profile_global(Thread& self, bool writes, const void* address, std::size_t bytes) {
  if (profiled_counts == nullptr || races_of(self) == nullptr) return;
  self.warp->requests.add(self.lane, self.site(), Space::global, writes, reinterpret_cast<std::uintptr_t>(address),
                          bytes);
}

void watch_atomic(const void* address, std::size_t bytes) {
  watch_pointer(Access::atomic, address, bytes, __builtin_return_address(0));
}

void enter_function(const void* return_address) {
  Thread* const self = thread_in_kernel();
  if (self == nullptr) return;
  // The linker may have given these containers instrumented code too.
  self->is_in_simulator = true;
  Cluster& cluster = *self->block->cluster;
  // The kernel itself is the first function to be entered, so no access or barrier is missed.
  if (!cluster.races && !cluster.has_executed) cluster.races = std::make_shared<RaceDetector>(cluster);
  self->calls.enter(return_address);
  self->is_in_simulator = false;
}

void leave_function() {
  Thread* const self = thread_in_kernel();
  if (self == nullptr) return;
  self->is_in_simulator = true;
  self->calls.leave();
  self->is_in_simulator = false;
}

void watch_pointer(Access kind, const volatile void* pointer, std::size_t bytes, const void* return_address) {
  Thread* const thread = thread_in_kernel();
  if (thread == nullptr || bytes == 0) return;
  const auto* const address = const_cast<const void*>(pointer);
  execute_at(return_address, [&](Thread& self) {
    const SharedMemory& shared = self.block->shared;
    if (const std::size_t in_stack = self.fiber.offset_in_stack(address); in_stack < Fiber::stack_bytes) {
      self.touched.touch(in_stack, bytes);
    } else if (shared.is_near(address)) {
      watch_shared(self, kind, *self.block, shared.locate(name_of(kind), address, bytes, 1),
                   static_cast<std::uint32_t>(bytes));
    } else if (scheduler_of(self).is_global(address)) {
      watch_global(self, writes(kind), address, bytes);
      profile_global(self, writes(kind), address, bytes);
    }
  });
}

void watch_misaligned(const char* type, std::size_t alignment, const void* address, const void* return_address) {
  // No instruction needs more than its own width, whatever the alignment of the type.
  const std::size_t needed = std::min<std::size_t>(alignment, chunk_bytes);
  if (thread_in_kernel() == nullptr || reinterpret_cast<std::uintptr_t>(address) % needed == 0) return;
  execute_at(return_address, [&](Thread& self) {
    // Any other address is that of a local variable or a parameter, which a GPU may keep in registers.
    const SharedMemory& shared = self.block->shared;
    const bool is_shared = shared.is_near(address);
    if (!is_shared && !scheduler_of(self).is_global(address)) return;
    fail("misaligned address: ", type, " must be aligned to ", needed, " bytes, but is at ",
         is_shared ? text("shared offset ", static_cast<const std::byte*>(address) - shared.at(0))
                   : text("global address ", address));
  });
}

}  // namespace estoc::sim::detail

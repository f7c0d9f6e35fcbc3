// What the compiler's instrumentation tells the simulator. Each call does nothing unless a kernel's own code makes it.
#pragma once

#include <atomic>
#include <cstddef>

#include "watch/access.hpp"

namespace estoc::sim::detail {

/// `Settings::instrumented`, where each hook can test it in one instruction.
extern std::atomic<bool> hooks_are_on;

void enter_function(const void* return_address);
void leave_function();
/// Of an ordinary pointer, to any memory.
void watch_pointer(Access kind, const volatile void* pointer, std::size_t bytes, const void* return_address);
/// Of a pointer that lacks the `alignment` of the `type` through which it is used.
void watch_misaligned(const char* type, std::size_t alignment, const void* address, const void* return_address);

}  // namespace estoc::sim::detail

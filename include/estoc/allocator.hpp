// Scratch memory from the caller's own allocator.
#pragma once

#include <cstddef>

#include <estoc/device.hpp>
#include <estoc/error.hpp>

namespace estoc {

/// A call that needs scratch memory and has no `workspace` allocates once, on the calling thread, before it queues
/// anything. On a GPU, the operands' device is current in both functions.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// Memory for work that is about to be queued on `stream`, aligned to `workspace_alignment`. Null if out of memory.
  /// An exception passes through the call, which has then changed nothing.
  virtual void* allocate(std::size_t bytes, Device device, Stream stream) = 0;

  /// Called once the work is queued, which may be before it has run: until then, only later work on `stream` may reuse
  /// the memory.
  virtual void release(void* data, Stream stream) noexcept = 0;
};

/// Whether a call failed for lack of memory: for scratch, for a `Buffer`, or to load a kernel at its first use. Such an
/// error is of `Error::Kind::device`. Once memory is freed, repeating the call gives the right result.
bool is_out_of_memory(const Error& error) noexcept;

}  // namespace estoc

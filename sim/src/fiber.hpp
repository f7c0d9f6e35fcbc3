#pragma once

#include <cstddef>

namespace estoc::sim::detail {

/// A function on a stack of its own, which can stop half way. Unlike `boost::context::fiber`, it tells AddressSanitizer
/// of each switch, and is dropped without being unwound, which a stopped kernel could not survive.
class Fiber {
 public:
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() { release(); }

  /// Runs the fiber until it suspends or ends. The first call starts `body`.
  void resume(void (*body)());

  // These two are for the fiber itself.
  void suspend();
  [[noreturn]] void end();

 private:
  void start();
  void release();
  void arrive_from_host(void* host, void* sanitizer_state);

  void (*body_)() = nullptr;
  std::byte* stack_ = nullptr;
  void* context_ = nullptr;  // Whichever of the fiber and its host is not running.
  const void* host_stack_ = nullptr;
  std::size_t host_stack_bytes_ = 0;
  bool ended_ = false;
};

}  // namespace estoc::sim::detail

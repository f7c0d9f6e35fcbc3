#pragma once

#include <cstddef>
#include <cstdint>

namespace estoc::sim::detail {

/// A function on a stack of its own, which can stop half way. Unlike `boost::context::fiber`, it tells AddressSanitizer
/// of each switch, and is dropped without being unwound, which a stopped kernel could not survive.
class Fiber {
 public:
  static constexpr std::size_t stack_bytes = std::size_t{256} << 10;

  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() { release(); }

  /// Runs the fiber until it suspends or ends. The first call starts `body`.
  void resume(void (*body)());

  /// `stack_bytes` or more for any other address.
  [[nodiscard]] std::size_t offset_in_stack(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(stack_);
  }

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

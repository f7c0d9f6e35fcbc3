#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <vector>

#include <estoc/device.hpp>

namespace estoc::detail {

/// A value for each GPU, made on first use. Constructing this does not start CUDA.
template <class T>
class PerDevice {
 public:
  /// `index` must be a GPU's. If `make` throws, the next call tries again.
  template <class Make>
  const T& get(int index, Make make) {
    std::call_once(sized_, [this] { slots_ = std::vector<Slot>(static_cast<std::size_t>(gpu_count())); });
    Slot& slot = slots_.at(static_cast<std::size_t>(index));
    if (!slot.ready.load(std::memory_order_acquire)) {
      const std::lock_guard lock(making_);
      if (!slot.ready.load(std::memory_order_relaxed)) slot.value = make();
      slot.ready.store(true, std::memory_order_release);
    }
    return slot.value;
  }

 private:
  struct Slot {
    std::atomic<bool> ready = false;
    T value{};
  };

  std::once_flag sized_;
  std::mutex making_;
  std::vector<Slot> slots_;
};

}  // namespace estoc::detail

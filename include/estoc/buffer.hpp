#pragma once

#include <cstddef>
#include <memory>

#include <estoc/device.hpp>

namespace estoc {

/// Uninitialised bytes on a device, aligned to 256, for programs that have no allocator of their own.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Device device, std::size_t bytes);

  [[nodiscard]] void* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return data_ ? bytes_ : 0; }
  [[nodiscard]] Device device() const { return device_; }

  /// Both copies wait for the default stream, and finish before they return.
  void copy_from_host(const void* source, std::size_t bytes, std::size_t offset = 0);
  void copy_to_host(void* destination, std::size_t bytes, std::size_t offset = 0) const;

 private:
  std::unique_ptr<void, void (*)(void*)> data_{nullptr, nullptr};
  std::size_t bytes_ = 0;
  Device device_;
};

}  // namespace estoc

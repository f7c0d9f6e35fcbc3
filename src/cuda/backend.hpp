// What the rest of the library needs of a GPU, without a CUDA header. absent.cpp stands in when CUDA is left out.
#pragma once

#include <cstddef>

#include <estoc/device.hpp>

namespace estoc::detail::gpu {

/// Makes a GPU current and returns the one that was. Says why if there is no such GPU.
int exchange_device(int index);
void restore_device(int index) noexcept;

class DeviceScope {
 public:
  explicit DeviceScope(int index) : index_(index), previous_(exchange_device(index)) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (previous_ != index_) restore_device(previous_);
  }

 private:
  int index_;
  int previous_;
};

// These act on the current GPU.
void* allocate(std::size_t bytes);
void release(void* data) noexcept;
void copy(void* to, const void* from, std::size_t bytes);
void synchronize(Stream stream);

/// Null if there is too little memory.
void* allocate_on_stream(int index, std::size_t bytes, Stream stream);
void release_on_stream(void* data, Stream stream) noexcept;

/// For a kernel whose block fills an SM.
int max_active_full_clusters(ClusterShape cluster, int index);

}  // namespace estoc::detail::gpu

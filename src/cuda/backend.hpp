// What the rest of the library needs of a GPU, without a CUDA header. absent.cpp stands in when CUDA is left out.
#pragma once

#include <cstddef>

#include <estoc/device.hpp>

namespace estoc::detail::gpu {

/// A CUDA context in which the library has run. It is never freed, so its address identifies it.
struct Context {
  int index = 0;
  GpuInfo usable;  // Its `sm_count` is the context's share, which in a green context is less than the GPU's.
};

/// While it lives, a context of the device is current: the caller's own if that is on the device, and else the primary
/// one. It says why if there is no such GPU, and does nothing for the CPU or inside a scope for the same device.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();  // NOLINT(performance-trivially-destructible): it is trivial only in a build without CUDA.

  /// Null for the CPU.
  [[nodiscard]] const Context* context() const { return context_; }

 private:
  void restore() const noexcept;

  const Context* context_ = nullptr;
  const Context* outer_ = nullptr;
  void* callers_context_ = nullptr;
  int callers_device_ = -1;  // Negative if there is nothing to restore.
};

/// The part of a GPU that a call from this thread may use, which is what sizes a grid.
inline const GpuInfo& usable(Device device) { return DeviceScope(device).context()->usable; }

/// While it lives, this thread may make the calls that CUDA otherwise refuses, breaking the capture, whenever any
/// thread is capturing a graph in the global mode. Work on a capturing stream is captured as usual.
class RelaxedCapture {
 public:
  RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  int mode_;
};

// These act in the current context.
void* allocate(std::size_t bytes);
void release(void* data) noexcept;
void copy(void* to, const void* from, std::size_t bytes);
void copy_and_wait(void* to, const void* from, std::size_t bytes, Stream stream);
void synchronize(Stream stream);

/// Null if there is too little memory.
void* allocate_on_stream(int index, std::size_t bytes, Stream stream);
void release_on_stream(void* data, Stream stream) noexcept;

/// Loads every kernel of the files that have a module_anchor.hpp.
void load_modules();

/// For a kernel whose block fills an SM.
int max_active_full_clusters(ClusterShape cluster, int index);

}  // namespace estoc::detail::gpu

// GPU memory belongs to the framework of a call's arrays, whose cache may hold nearly all of it.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include <estoc/allocator.hpp>

namespace estoc::python {

namespace nb = nanobind;

/// Serves one call. It is made and destroyed with the GIL, and takes the GIL itself for all else.
class FrameworkMemory final : public Allocator {
 public:
  /// `framework` is an `estoc._frameworks.Framework`, or null for a call on the CPU.
  void use(nb::handle framework, int gpu) {
    framework_ = framework;
    gpu_ = gpu;
  }

  /// Aligned memory that the call already has. It serves any request that fits, which saves a call into Python.
  void offer(std::span<std::byte> spare) { spare_ = spare; }

  /// For the call's options. On the CPU, the library's own allocator serves.
  Allocator* allocator() { return framework_ ? this : nullptr; }

  /// The call's stream is the framework's current one, for which the framework allocates.
  void* allocate(std::size_t bytes, Device /*device*/, Stream /*stream*/) override {
    if (bytes <= spare_.size()) return spare_.data();
    const nb::gil_scoped_acquire acquired;
    scratch_ = framework_.attr("scratch")(bytes, gpu_);
    return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(scratch_.attr("address")));
  }

  /// The destructor frees the memory, which saves taking the GIL again.
  void release(void* /*data*/, Stream /*stream*/) noexcept override {}

  /// CUDA loads a kernel at its first use, into memory that no framework holds. So if `work` runs out of memory, it
  /// runs once more after the framework has given back its cache.
  template <class Work>
  auto retrying(const Work& work) {
    try {
      return work();
    } catch (const Error& error) {
      if (!framework_ || !is_out_of_memory(error)) throw;
      const nb::gil_scoped_acquire acquired;
      scratch_.reset();
      framework_.attr("free_cache")(gpu_);
    }
    return work();
  }

 private:
  nb::handle framework_;
  int gpu_ = 0;
  std::span<std::byte> spare_;
  nb::object scratch_;
};

}  // namespace estoc::python

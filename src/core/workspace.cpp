#include "core/workspace.hpp"

#include <new>
#include <optional>

#include "core/message.hpp"

namespace estoc {

// `check_cuda` keeps only the text of a status, so the library's own errors use CUDA's words for this one.
bool is_out_of_memory(const Error& error) noexcept {
  return error.kind() == Error::Kind::device &&
         std::string_view(error.what()).find("out of memory") != std::string::npos;
}

namespace detail {
namespace {

class HeapAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, Device /*device*/, Stream /*stream*/) override {
    return bytes > PTRDIFF_MAX ? nullptr : ::operator new (bytes, std::align_val_t{workspace_alignment}, std::nothrow);
  }
  void release(void* data, Stream /*stream*/) noexcept override {
    ::operator delete (data, std::align_val_t{workspace_alignment});
  }
};

class PoolAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, Device device, Stream stream) override {
    return gpu::allocate_on_stream(device.index, bytes, stream);
  }
  void release(void* data, Stream stream) noexcept override { gpu::release_on_stream(data, stream); }
};

Allocator& default_allocator(Device device) {
  static HeapAllocator heap;
  static PoolAllocator pool;
  return device.kind == Device::Kind::cuda ? static_cast<Allocator&>(pool) : heap;
}

}  // namespace

std::span<std::byte> aligned_part(std::span<std::byte> workspace) {
  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(workspace.data()) % workspace_alignment;
  return workspace.subspan(min(padding, workspace.size()));
}

bool fits_beside_operands(Device device, std::size_t scratch_bytes) {
  return device.kind != Device::Kind::cuda ||
         std::cmp_less_equal(scratch_bytes, gpu_info(device.index).memory_bytes / 2);
}

LaunchScope::LaunchScope(Device device, const AnyKernel* kernel, const Offer& offer, const LaunchOptions& options)
    : current_(device), resources_{options.stream, options.workspace} {
  if (offer.workspace_bytes == 0 || options.workspace != nullptr) return;
  Allocator& allocator = options.allocator != nullptr ? *options.allocator : default_allocator(device);
  // A caching allocator may call cudaMalloc, which would otherwise break another thread's capture.
  std::optional<gpu::RelaxedCapture> relaxed;
  if (device.kind == Device::Kind::cuda) relaxed.emplace();
  scratch_ = {allocator.allocate(offer.workspace_bytes, device, options.stream), {&allocator, options.stream}};
  if (scratch_ == nullptr) {
    fail<Error::Kind::device>(options.call, ": ", kernel->name_with(offer.schedule), " needs ", offer.workspace_bytes,
                              " bytes of scratch memory, but ", device, " is out of memory");
  }
  if (reinterpret_cast<std::uintptr_t>(scratch_.get()) % workspace_alignment != 0) {
    fail(options.call, ": allocator returned ", scratch_.get(), ", but the address must be a multiple of ",
         workspace_alignment);
  }
  resources_.workspace = static_cast<std::byte*>(scratch_.get());
}

}  // namespace detail
}  // namespace estoc

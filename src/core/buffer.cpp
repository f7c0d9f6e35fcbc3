#include <cstring>
#include <new>

#include <estoc/buffer.hpp>

#include "core/message.hpp"
#include "cuda/backend.hpp"

namespace estoc {
namespace {

constexpr std::align_val_t alignment{workspace_alignment};

void copy(const Buffer& buffer, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  if (buffer.device().kind == Device::Kind::cpu) {
    std::memcpy(to, from, bytes);
    return;
  }
  const detail::gpu::DeviceScope current(buffer.device());
  detail::gpu::copy(to, from, bytes);
}

std::byte* checked_range(const Buffer& buffer, std::size_t bytes, std::size_t offset) {
  if (offset > buffer.size() || bytes > buffer.size() - offset) {
    detail::fail("buffer: the copy is ", bytes, " bytes at offset ", offset, ", but the buffer has ", buffer.size());
  }
  return static_cast<std::byte*>(buffer.data()) + offset;
}

}  // namespace

Buffer::Buffer(Device device, std::size_t bytes) : bytes_(bytes), device_(device) {
  if (device.kind == Device::Kind::cuda) {
    const detail::gpu::DeviceScope current(device);
    data_ = {detail::gpu::allocate(bytes), detail::gpu::release};
    return;
  }
  void* const memory = bytes > PTRDIFF_MAX ? nullptr : ::operator new(bytes, alignment, std::nothrow);
  if (memory == nullptr)
    detail::fail<Error::Kind::device>("buffer: ", bytes, " bytes do not fit in the CPU's memory: out of memory");
  data_ = {memory, [](void* data) { ::operator delete(data, alignment); }};
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the bytes that the buffer owns.
void Buffer::copy_from_host(const void* source, std::size_t bytes, std::size_t offset) {
  copy(*this, checked_range(*this, bytes, offset), source, bytes);
}

void Buffer::copy_to_host(void* destination, std::size_t bytes, std::size_t offset) const {
  copy(*this, destination, checked_range(*this, bytes, offset), bytes);
}

}  // namespace estoc

#include "shared_memory.hpp"

#include <algorithm>
#include <cstring>

#include "fault.hpp"
#include "mapping_pool.hpp"

namespace estoc::sim::detail {
namespace {

/// These bytes on each side hold poison, which shows the stray writes of a kernel that is not instrumented.
constexpr std::uint32_t poisoned_margin = 16 << 10;

/// Each holds the most shared memory of any card, and its two poisoned margins.
thread_local MappingPool<SharedMemory::reach, std::size_t{320} << 10, SharedMemory::reach> shared_mappings;

std::string swizzle_name(std::uint32_t width) { return width == 0 ? "no swizzle" : text("a ", width, "-byte swizzle"); }

}  // namespace

SharedMemory::SharedMemory(std::uint32_t bytes)
    : size_(bytes), guard_bytes_(bytes == 0 ? 0 : poisoned_margin), data_(shared_mappings.take() + poisoned_margin) {
  std::memset(data_ - guard_bytes_, poison, bytes + 2 * guard_bytes_);
}

SharedMemory::~SharedMemory() { shared_mappings.put_back(data_ - poisoned_margin); }

std::uint32_t SharedMemory::locate(const char* who, const void* pointer, std::size_t bytes,
                                   std::uint32_t alignment) const {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(data_);
  if (offset > size_ || bytes > size_ - offset) {
    if (!is_near(pointer)) fail(who, " was given ", pointer, ", which is outside shared memory");
    fail(who, " reaches outside shared memory: ", bytes, " bytes at offset ", static_cast<std::intptr_t>(offset),
         ", but the block has ", size_);
  }
  if (offset % alignment != 0) {
    fail(who, " was given shared offset ", offset, ", which is not aligned to ", alignment, " bytes");
  }
  return static_cast<std::uint32_t>(offset);
}

void SharedMemory::check_guards() const {
  for (const std::byte* guard : {data_ + size_, data_ - guard_bytes_}) {
    if (guard_bytes_ == 0) break;
    // All bytes are equal if each equals the next.
    if (*guard == std::byte{poison} && std::memcmp(guard, guard + 1, guard_bytes_ - 1) == 0) continue;
    const std::byte* hit =
        std::find_if(guard, guard + guard_bytes_, [](std::byte b) { return b != std::byte{poison}; });
    fail("a thread wrote outside shared memory: at offset ", hit - data_, ", but the block has ", size_, " bytes");
  }
}

SharedMemory::Chunk& SharedMemory::chunk(std::uint32_t offset) {
  if (chunks_.empty()) {
    Chunk fresh{};
    fresh.seen.fill(std::byte{poison});
    chunks_.resize(size_ / chunk_bytes + 1, fresh);
  }
  return chunks_[offset / chunk_bytes];
}

void SharedMemory::check_unread(const char* who, std::uint32_t offset) {
  const Chunk& state = chunk(offset);
  if (state.readers == 0) return;
  fail(who, " overwrites shared offset ", offset, " while a ", state.reader,
       " still reads it: the buffer was released or reused before the wait that covers that ", state.reader);
}

void SharedMemory::note_ordinary_write(const char* who, std::uint32_t offset) {
  check_unread(who, offset);
  chunk(offset).fences = fences_;
}

void SharedMemory::begin_write(const char* who, std::uint32_t offset, std::uint32_t bytes) {
  for (std::uint32_t next = offset; next < offset + bytes; next += chunk_bytes) {
    check_unread(who, next);
    ++chunk(next).writers;
    ++chunks_being_written_;
  }
  std::memset(at(offset), poison, bytes);
}

void SharedMemory::end_write(std::uint32_t offset, const void* data) {
  std::memcpy(at(offset), data, chunk_bytes);
  Chunk& state = chunk(offset);
  state.fences = fences_;
  --state.writers;
  --chunks_being_written_;
}

void SharedMemory::end_tma_write(std::uint32_t offset, const std::byte* data, std::uint32_t swizzle) {
  end_write(offset, data);
  Chunk& state = chunk(offset);
  std::memcpy(state.seen.data(), data, chunk_bytes);
  state.swizzle = swizzle;
}

SharedMemory::Bytes SharedMemory::begin_read(const char* who, std::uint32_t offset, std::uint32_t swizzle) {
  Chunk& state = chunk(offset);
  if (state.writers > 0) {
    fail(who, " reads shared offset ", offset,
         " while a copy to it is in flight: the wait on that copy's barrier is missing, or passed too early");
  }
  if (std::memcmp(state.seen.data(), at(offset), chunk_bytes) != 0) {
    if (state.fences == fences_) {
      fail(who, " reads shared offset ", offset, ", which was written with no fence_async_shared after the write");
    }
    std::memcpy(state.seen.data(), at(offset), chunk_bytes);
    state.swizzle = 0;
  }
  // An unswizzled load proves nothing: the data may have been swizzled in global memory.
  if (state.swizzle != 0 && state.swizzle != swizzle) {
    fail(who, " reads shared offset ", offset, " with ", swizzle_name(swizzle), ", but tma_load wrote it with ",
         swizzle_name(state.swizzle));
  }
  state.fences = fences_;
  state.reader = who;
  ++state.readers;
  return state.seen;
}

void SharedMemory::end_read(const char* who, std::uint32_t offset, const Bytes& before) {
  if (std::memcmp(before.data(), at(offset), chunk_bytes) != 0) {
    fail("shared offset ", offset, " was overwritten while a ", who, " still read it: wait for the ", who, " first");
  }
  --chunk(offset).readers;
}

}  // namespace estoc::sim::detail

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "hardware.hpp"

namespace estoc::sim::detail {

/// One block's shared memory, and what the asynchronous units are doing to it. Offsets count from the first byte that
/// the kernel may use. `who` names the instruction, for the fault.
class SharedMemory {
 public:
  using Bytes = std::array<std::byte, chunk_bytes>;

  /// Nothing else lies within this many bytes of offset 0, so an address there can only be a wrong index into it.
  static constexpr std::size_t reach = std::size_t{64} << 20;

  explicit SharedMemory(std::uint32_t bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] std::byte* at(std::uint32_t offset) const { return data_ + offset; }
  /// Whether it is inside, or outside but within `reach`.
  [[nodiscard]] bool is_near(const void* pointer) const {
    return reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(data_) + reach < 2 * reach;
  }

  /// The offset of an operand, which must be aligned and inside.
  std::uint32_t locate(const char* who, const void* pointer, std::size_t bytes, std::uint32_t alignment) const;

  /// Finds writes that ordinary pointers made just outside.
  void check_guards() const;

  void fence() { ++fences_; }
  /// Part or all of one chunk is written by an instruction that TMA and wgmma see only after a fence.
  void note_ordinary_write(const char* who, std::uint32_t offset);

  /// The data may land at any moment from now on, so the old contents are gone.
  void begin_write(const char* who, std::uint32_t offset, std::uint32_t bytes);
  void end_tma_write(std::uint32_t offset, const std::byte* data, std::uint32_t swizzle);
  void end_write(std::uint32_t offset, const void* data);
  [[nodiscard]] bool has_writes_in_flight() const { return chunks_being_written_ > 0; }

  /// A chunk is read at any moment between these two, and so must not change.
  Bytes begin_read(const char* who, std::uint32_t offset, std::uint32_t swizzle);
  void end_read(const char* who, std::uint32_t offset, const Bytes& before);

 private:
  struct Chunk {
    Bytes seen;                    // What TMA or wgmma last wrote or read here,
    std::uint32_t fences = 0;      // and the block's count of fences then, or at a later ordinary write.
    std::uint32_t swizzle = 0;     // Of the TMA load that wrote `seen`.
    const char* reader = nullptr;  // The latest one.
    std::uint16_t readers = 0;
    std::uint16_t writers = 0;
  };

  Chunk& chunk(std::uint32_t offset);
  void check_unread(const char* who, std::uint32_t offset);

  std::uint32_t size_;
  std::uint32_t guard_bytes_;
  std::byte* data_;
  std::vector<Chunk> chunks_;  // Empty until the block first needs them.
  std::uint32_t fences_ = 0;
  int chunks_being_written_ = 0;
};

}  // namespace estoc::sim::detail

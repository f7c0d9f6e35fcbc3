#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <new>
#include <vector>

namespace estoc::sim::detail {

/// Runs of `Bytes` of memory, each between margins of addresses that nothing else is given. They are kept for reuse,
/// because mapping one is slow. All three sizes are multiples of 64 KiB, which is the largest page.
template <std::size_t Below, std::size_t Bytes, std::size_t Above>
class MappingPool {
 public:
  MappingPool() = default;
  MappingPool(const MappingPool&) = delete;
  MappingPool& operator=(const MappingPool&) = delete;
  ~MappingPool() {
    for (std::byte* run : idle_) munmap(run - Below, Below + Bytes + Above);
    mapped -= static_cast<int>(idle_.size());
  }

  std::byte* take() {
    if (idle_.empty()) return map();
    std::byte* run = idle_.back();
    idle_.pop_back();
    return run;
  }

  void put_back(std::byte* run) { idle_.push_back(run); }

 private:
  static std::byte* map() {
    void* whole = mmap(nullptr, Below + Bytes + Above, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (whole == MAP_FAILED) throw std::bad_alloc();
    std::byte* const run = static_cast<std::byte*>(whole) + Below;
    // Protected margins cost two of the 65,530 mappings that Linux allows a process, so only the first runs get them.
    if (++mapped <= 8192) {
      mprotect(whole, Below, PROT_NONE);
      if (Above > 0) mprotect(run + Bytes, Above, PROT_NONE);
    }
    return run;
  }

  static inline std::atomic<int> mapped = 0;
  std::vector<std::byte*> idle_;
};

}  // namespace estoc::sim::detail

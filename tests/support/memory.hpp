#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "support/device.hpp"

namespace estoc::test {

inline constexpr std::int64_t gigabyte = 1'000'000'000;

/// Of the device under test.
inline std::int64_t memory_bytes() {
  if (on_gpu()) return gpu_info().memory_bytes;
  std::int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (std::int64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) bytes = std::min(bytes, limit);
  return bytes;
}

}  // namespace estoc::test

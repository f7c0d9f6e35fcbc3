#pragma once

#include <cstdint>

namespace estoc::sim::detail {

struct AddressRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  [[nodiscard]] bool holds(std::uintptr_t address, std::uintptr_t bytes) const {
    return address >= begin && address < end && bytes <= end - address;
  }
};

/// The last global allocation that starts at or before `address`, to the end of its last chunk. Memory that a graph
/// allocates and frees counts for as long as the graph lives.
AddressRange mapping_before(std::uintptr_t address);

/// Where the next one starts, or the highest address if there is none.
std::uintptr_t start_of_mapping_after(std::uintptr_t address);

}  // namespace estoc::sim::detail

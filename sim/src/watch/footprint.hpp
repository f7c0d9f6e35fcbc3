// The bytes of global memory that a kernel read and wrote, against which a dependent kernel's early accesses are
// checked.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "watch/site.hpp"

namespace estoc::sim::detail {

class Footprint {
 public:
  void add(std::uintptr_t address, std::size_t bytes, bool writes, Site site);

  /// Faults if this access, by a kernel that may run beside the footprint's own, conflicts with one of that kernel's.
  void require_apart(std::uintptr_t address, std::size_t bytes, bool writes) const;

 private:
  struct Touch {
    std::uint64_t bytes = 0;  // A bit for each.
    Site site = Site::unknown;
  };
  struct Line {
    Touch read;
    Touch written;
  };

  std::unordered_map<std::uintptr_t, Line> lines_;
};

/// That of the latest kernel that this host thread ran. Anything else that it puts on a stream, or any wait for one,
/// empties it, since a dependent kernel can overlap only with a kernel just before it.
Footprint& previous_footprint();

}  // namespace estoc::sim::detail

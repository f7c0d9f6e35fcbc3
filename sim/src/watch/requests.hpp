// Putting the lanes' accesses back together into a warp's requests, and counting what each costs.
#pragma once

#include <array>
#include <map>
#include <tuple>
#include <vector>

#include <estoc/sim/profile.hpp>

#include "hardware.hpp"
#include "watch/site.hpp"

namespace estoc::sim {

struct Profile::Counts {
  std::map<detail::Site, MemoryCounts> of_sites;
};

}  // namespace estoc::sim

namespace estoc::sim::detail {

/// Those of this host thread's `Profile`; null if it has none.
extern constinit thread_local Profile::Counts* profiled_counts;

enum class Space : std::uint8_t { shared, global };

/// Lanes run one after another here. So each lane's nth access from one site, since the warp last met, is taken to be
/// part of one request.
class WarpRequests {
 public:
  /// A shared address is an offset.
  void add(int lane, Site site, Space space, bool writes, std::uintptr_t address, std::size_t bytes);
  /// Adds them to the profile.
  void flush();

 private:
  struct Request {
    std::uint32_t lanes = 0;
    std::array<std::uintptr_t, warp_size> addresses{};
  };
  struct Instruction {
    std::array<std::size_t, warp_size> executed{};
    std::vector<Request> requests;
  };

  static int bank_conflicts(const Request& request, std::size_t width);
  static int sectors(const Request& request);

  std::map<std::tuple<Site, Space, bool, std::size_t>, Instruction> pending_;
};

}  // namespace estoc::sim::detail

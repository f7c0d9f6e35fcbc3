// How well a kernel's accesses suit the memories, line by line, counted on the simulator.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace estoc::sim {

/// A request is one instruction of one warp. Atomics count as stores, and `copy_async` as a global load and a shared
/// store.
struct MemoryCounts {
  struct Shared {
    std::int64_t requests = 0;
    std::int64_t bank_conflicts = 0;  ///< The wavefronts beyond those that the requests' widths need anyway.
  };
  struct Global {
    std::int64_t requests = 0;
    std::int64_t sectors = 0;  ///< The different runs of 32 bytes in each request, summed.
  };

  Shared shared_loads;
  Shared shared_stores;
  Global global_loads;
  Global global_stores;
  /// Lanes of one warp made an access unequal numbers of times. Each lane's nth is counted in one request, so the
  /// counts are wrong if a lane skipped a turn of a loop and took a later one.
  bool has_uneven_lanes = false;
};

struct LineProfile : MemoryCounts {
  std::string file;  ///< Empty, with a line of 0, for code that has no debug information.
  int line = 0;
};

/// While it lives, it counts the accesses of every instrumented kernel that its host thread launches. It leaves out
/// those of TMA and wgmma, and those to a peer block.
///
///     const estoc::sim::Profile profile;
///     launch(transpose, shape, in, out);
///     std::cout << profile.table();
class Profile {
 public:
  /// Throws `std::logic_error` if this host thread has one already.
  Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  /// In the order of the files and their lines. An access inside one of estoc's parts counts on the line that calls it.
  [[nodiscard]] std::vector<LineProfile> lines() const;
  [[nodiscard]] MemoryCounts total() const;
  /// The lines and the total, as text. A star marks each line that `has_uneven_lanes`.
  [[nodiscard]] std::string table() const;

  struct Counts;

 private:
  std::unique_ptr<Counts> counts_;
};

}  // namespace estoc::sim

// Places in a kernel's source. While it runs they are only return addresses; lines are looked up for a report.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace estoc::sim::detail {

/// An instruction and the calls that led to it. It means the same for the life of its host thread.
enum class Site : std::uint32_t { unknown };

/// The calls that a simulated thread is in. It stays empty in code that is not instrumented.
class CallStack {
 public:
  void enter(const void* return_address) { frames_.push_back({return_address}); }
  void leave();

  /// Of an instruction in the innermost function.
  Site site(const void* return_address);

 private:
  struct Frame {
    const void* return_address;
    Site site = Site::unknown;
  };

  std::vector<Frame> frames_;
  std::size_t numbered_ = 0;  // The frames whose sites are known.
};

struct SourceLine {
  std::string file;
  int line = 0;

  friend auto operator<=>(const SourceLine&, const SourceLine&) = default;  // NOLINT(modernize-use-nullptr)
};

/// For each site, its lines from the innermost outwards. Those inside estoc's parts are left out, unless there are no
/// others, since it is the kernel's own line that its author can change. There are none without debug information.
std::vector<std::vector<SourceLine>> lines_of(std::span<const Site> sites);

/// " at gemm.cu:42, called from gemm.cu:90", or nothing if the line is not known.
std::string at(Site site);

}  // namespace estoc::sim::detail

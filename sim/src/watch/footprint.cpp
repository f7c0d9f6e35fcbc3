#include "watch/footprint.hpp"

#include <algorithm>

#include "fault.hpp"

namespace estoc::sim::detail {
namespace {

/// Calls `visit(line, a bit for each of its bytes in the range)`.
template <class Visit>
void for_each_line(std::uintptr_t address, std::size_t bytes, Visit visit) {
  constexpr std::uintptr_t line_bytes = 64;
  for (std::uintptr_t first = address, end = 0; first < address + bytes; first = end) {
    end = std::min(first / line_bytes * line_bytes + line_bytes, address + bytes);
    visit(first / line_bytes, ~std::uint64_t{0} >> (line_bytes - (end - first)) << first % line_bytes);
  }
}

}  // namespace

void Footprint::add(std::uintptr_t address, std::size_t bytes, bool writes, Site site) {
  for_each_line(address, bytes, [&](std::uintptr_t number, std::uint64_t mask) {
    Line& line = lines_[number];
    Touch& touch = writes ? line.written : line.read;
    touch = {touch.bytes | mask, site};
  });
}

void Footprint::require_apart(std::uintptr_t address, std::size_t bytes, bool writes) const {
  for_each_line(address, bytes, [&](std::uintptr_t number, std::uint64_t mask) {
    const auto found = lines_.find(number);
    if (found == lines_.end()) return;
    const auto& [read, written] = found->second;
    const bool was_written = (written.bytes & mask) != 0;
    if (!was_written && !(writes && (read.bytes & mask) != 0)) return;
    fail("data race on global address ", Hex{address},
         ": the launch is dependent, and no wait_for_previous_kernel orders them",
         "\n  earlier: ", was_written ? "write" : "read", " by the previous kernel",
         at(was_written ? written.site : read.site), "\n  later: ", writes ? "write" : "read", " by this one");
  });
}

Footprint& previous_footprint() {
  thread_local Footprint footprint;
  return footprint;
}

}  // namespace estoc::sim::detail

#include "watch/requests.hpp"

#include <algorithm>
#include <set>

#include "machine.hpp"

namespace estoc::sim::detail {

constinit thread_local Profile::Counts* profiled_counts = nullptr;

void WarpRequests::add(int lane, Site site, Space space, bool writes, std::uintptr_t address, std::size_t bytes) {
  // A GPU moves a struct in the widest pieces that its size and its address allow.
  const std::size_t width = std::size_t{1} << std::countr_zero(bytes | address | chunk_bytes);
  Instruction& instruction = pending_[{site, space, writes, width}];
  for (std::size_t piece = 0; piece < bytes; piece += width) {
    const std::size_t nth = instruction.executed[lane]++;
    if (nth == instruction.requests.size()) instruction.requests.emplace_back();
    instruction.requests[nth].lanes |= 1U << lane;
    instruction.requests[nth].addresses[lane] = address + piece;
  }
}

/// Shared memory serves 128 bytes at a time, so wider accesses go by half or quarter warps. Within one of those, lanes
/// conflict if they need different words of one bank.
int WarpRequests::bank_conflicts(const Request& request, std::size_t width) {
  constexpr std::size_t banks = 32;
  constexpr std::size_t word_bytes = 4;
  const auto together = static_cast<int>(warp_size * word_bytes / std::max(width, word_bytes));
  int conflicts = 0;
  for (int first = 0; first < warp_size; first += together) {
    std::set<std::uintptr_t> words;
    for_each_lane(request.lanes & all_lanes >> (warp_size - together) << first,
                  [&](int lane) { words.insert(request.addresses[lane] / word_bytes); });
    std::array<int, banks> in_bank{};
    for (const std::uintptr_t word : words) ++in_bank[word % banks];
    conflicts += std::max(std::ranges::max(in_bank) - 1, 0);
  }
  return conflicts;
}

int WarpRequests::sectors(const Request& request) {
  constexpr std::uintptr_t sector_bytes = 32;
  std::set<std::uintptr_t> touched;
  for_each_lane(request.lanes, [&](int lane) { touched.insert(request.addresses[lane] / sector_bytes); });
  return static_cast<int>(touched.size());
}

void WarpRequests::flush() {
  for (const auto& [key, instruction] : pending_) {
    const auto [site, space, writes, width] = key;
    MemoryCounts& counts = profiled_counts->of_sites[site];
    // Every lane that made the access is in its first request, and only those that made it most often are in its last.
    if (instruction.requests.front().lanes != instruction.requests.back().lanes) counts.has_uneven_lanes = true;
    for (const Request& request : instruction.requests) {
      if (space == Space::shared) {
        MemoryCounts::Shared& shared = writes ? counts.shared_stores : counts.shared_loads;
        shared = {shared.requests + 1, shared.bank_conflicts + bank_conflicts(request, width)};
      } else {
        MemoryCounts::Global& global = writes ? counts.global_stores : counts.global_loads;
        global = {global.requests + 1, global.sectors + sectors(request)};
      }
    }
  }
  pending_.clear();
}

}  // namespace estoc::sim::detail

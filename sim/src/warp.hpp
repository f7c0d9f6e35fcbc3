// Instructions that the lanes of a warp execute together.
#pragma once

#include <cstdint>

#include "scheduler.hpp"

namespace estoc::sim::detail {

/// Sleeps until the lanes of `mask` have all reached `instruction` or exited. One of them gets the mask of those that
/// came, and must `dismiss` them. The others sleep until then, and get 0.
std::uint32_t gather(Thread& self, const char* instruction, std::uint32_t mask);
void dismiss(Thread& leader);

/// One lane runs `act(lanes)` for all, once they are there. It may sleep.
template <class Act>
void meet(Thread& self, const char* instruction, std::uint32_t mask, void* operands, Act act) {
  self.operands = operands;
  if (const std::uint32_t lanes = gather(self, instruction, mask); lanes != 0) {
    act(lanes);
    dismiss(self);
  }
}

/// Visits the lane that executes an instruction, and those for which it does.
template <class Visit>
void for_each_thread_with(const Thread& leader, Visit visit) {
  for_each_lane(leader.followers | leader.bit(), [&](int lane) { visit(leader.warp->lanes[lane]); });
}

/// For an instruction that also orders its lanes' accesses to memory. Shuffles and votes do not.
void order_lanes(const Thread& leader);

/// What a lane brought to the meeting.
template <class Operands>
Operands& operands_of(const Thread& self, int lane) {
  return *static_cast<Operands*>(self.warp->lanes[lane].operands);
}

void require_whole_warp(const char* instruction, std::uint32_t lanes);

}  // namespace estoc::sim::detail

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

/// What a lane brought to the meeting.
template <class Operands>
Operands& operands_of(const Thread& self, int lane) {
  return *static_cast<Operands*>(self.warp->lanes[lane].operands);
}

void require_whole_warp(const char* instruction, std::uint32_t lanes);

}  // namespace estoc::sim::detail

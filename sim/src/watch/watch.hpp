// Where every access of an instrumented kernel is reported, for the race detector and the profile. For any other kernel
// these do nothing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "watch/races.hpp"

namespace estoc::sim::detail {

/// By the instruction that the thread is in. `landing` is as for `RaceDetector::access`.
void watch_shared(Thread& self, Access kind, const Block& owner, std::uint32_t offset, std::uint32_t bytes,
                  Mbarrier* landing = nullptr);

/// Against the previous kernel and for the next, if they may overlap with this one.
void watch_global(Thread& self, bool writes, const void* address, std::size_t bytes);

/// For a lane's own access, and so not for TMA's.
void profile_global(Thread& self, bool writes, const void* address, std::size_t bytes);

}  // namespace estoc::sim::detail

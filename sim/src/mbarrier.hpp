#pragma once

#include <estoc/arch/types.hpp>

#include "machine.hpp"

namespace estoc::sim::detail {

/// The barrier of `owner` that lies where `barrier` does in the caller's block. It must be initialised.
Mbarrier& find_mbarrier(const char* who, const Thread& self, const arch::Barrier& barrier, const Block& owner);

/// An arrival by a thread also publishes what it has done.
void arrive(const Thread& self, Mbarrier& barrier);
void arrive(Mbarrier& barrier);
void land_bytes(Mbarrier& barrier, int bytes);

}  // namespace estoc::sim::detail

// The ways in which a kernel touches memory.
#pragma once

#include <cstdint>

namespace estoc::sim::detail {

enum class Access : std::uint8_t {
  load,
  load_matrices,
  load_from_peer,
  wgmma,
  tma_store,
  atomic,  // From here on they write shared memory.
  store,
  store_matrices,
  copy_async,
  tma_load,
  store_to_peer,
};

constexpr bool writes(Access access) { return access >= Access::atomic; }

constexpr const char* name_of(Access access) {
  constexpr const char* names[] = {"load",  "load_matrices",  "load_from_peer", "wgmma",    "tma_store",    "atomic",
                                   "store", "store_matrices", "copy_async",     "tma_load", "store_to_peer"};
  return names[static_cast<int>(access)];
}

}  // namespace estoc::sim::detail

// Distributed shared memory.
#include <cstring>

#include <estoc/sim/arch.hpp>

#include "mbarrier.hpp"
#include "scheduler.hpp"
#include "watch/watch.hpp"

namespace estoc::arch {

using namespace sim::detail;

int cluster_rank() {
  return execute_on_hopper("cluster_rank", [](Thread& self) { return self.block->rank; });
}

void barrier_arrive_on_peer(Barrier& barrier, int rank) {
  const char* who = "barrier_arrive_on_peer";
  execute_on_hopper(who, [&](Thread& self) {
    // The peer must be ready for an arrival that is quick, and still there for one that is slow.
    find_mbarrier(who, self, barrier, peer(who, *self.block, rank));
    if (rank != self.block->rank) delay(self, who);
    arrive(self, find_mbarrier(who, self, barrier, peer(who, *self.block, rank)));
  });
}

float4 load_from_peer(const float4& source, int rank) {
  const char* who = "load_from_peer";
  return execute_on_hopper(who, [&](Thread& self) {
    float4 value;
    const std::uint32_t offset = self.block->shared.locate(who, &source, sizeof value, sizeof value);
    watch_shared(self, Access::load_from_peer, peer(who, *self.block, rank), offset, sizeof value);
    // Reading now shows data that is not ready, and the delay shows a peer that leaves too soon.
    std::memcpy(&value, peer(who, *self.block, rank).shared.at(offset), sizeof value);
    delay(self, who);
    peer(who, *self.block, rank);
    return value;
  });
}

void store_to_peer(float4& destination, int rank, float4 value, Barrier& landed) {
  const char* who = "store_to_peer";
  execute_on_hopper(who, [&](Thread& self) {
    const std::uint32_t offset = self.block->shared.locate(who, &destination, sizeof value, sizeof value);
    Block& target = peer(who, *self.block, rank);
    Mbarrier& barrier = find_mbarrier(who, self, landed, target);
    watch_shared(self, Access::store_to_peer, target, offset, sizeof value, &barrier);
    target.shared.begin_write(who, offset, sizeof value);
    scheduler_of(self).post(self, [&target, &barrier, offset, value] {
      target.shared.end_write(offset, &value);
      land_bytes(barrier, sizeof value);
    });
  });
}

}  // namespace estoc::arch

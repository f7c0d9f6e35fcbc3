#include "barriers.hpp"

#include <utility>

#include <estoc/sim/arch.hpp>

#include "fault.hpp"
#include "warp.hpp"
#include "watch/races.hpp"

namespace estoc::sim::detail {
namespace {

int threads_needed(const Block& block, const NamedBarrier& barrier) {
  return barrier.expected_threads == 0 ? block.live_warps * warp_size : barrier.expected_threads;
}

void complete_if_full(const Block& block, NamedBarrier& barrier) {
  if (barrier.arrived_threads == 0 || barrier.arrived_threads < threads_needed(block, barrier)) return;
  barrier.arrived_threads = 0;
  barrier.final_votes = std::exchange(barrier.votes, 0);
  ++barrier.phase;
  barrier.rendezvous.complete();
  barrier.waiters.wake_all();
}

void complete_if_full(Cluster& cluster) {
  if (cluster.arrived_threads == 0 || cluster.arrived_threads < cluster.live_threads) return;
  cluster.arrived_threads = 0;
  ++cluster.phase;
  cluster.rendezvous.complete();
  cluster.waiters.wake_all();
}

/// A warp arrives as a whole, and counts as 32 threads however many it has left.
void arrive_as_warp(const Thread& self, int number, int threads) {
  NamedBarrier& barrier = self.block->named[number];
  if (barrier.arrived_threads > 0 && barrier.expected_threads != threads) {
    fail("barrier ", number, " is given ", threads, " threads, but those already at it gave ",
         barrier.expected_threads);
  }
  barrier.expected_threads = threads;
  if (RaceDetector* races = races_of(self)) {
    // A barrier waits for the warp's outstanding loads, where an mbarrier's arrival does not.
    for_each_thread_with(self, [&](const Thread& thread) {
      races->finish_loads(thread);
      races->release(thread, barrier.rendezvous);
    });
  }
  barrier.arrived_threads += warp_size;
  scheduler_of(self).note_progress();
  complete_if_full(*self.block, barrier);
}

void sync_as_warp(Thread& self, int number, int threads) {
  NamedBarrier& barrier = self.block->named[number];
  const std::uint64_t phase = barrier.phase;
  arrive_as_warp(self, number, threads);
  wait_until(
      self, barrier.waiters, [&] { return barrier.phase != phase; },
      [&] {
        return text(threads == 0 ? "__syncthreads" : text("named barrier ", number), ": ", barrier.arrived_threads,
                    " of ", threads_needed(*self.block, barrier), " threads have arrived");
      });
  if (RaceDetector* races = races_of(self)) {
    for_each_thread_with(self, [&](const Thread& thread) { races->acquire(thread, barrier.rendezvous); });
  }
}

void arrive_on_cluster(Thread& self, bool publishes) {
  if (self.cluster_phase >= 0) fail("cluster_arrive is called twice with no cluster_wait between");
  Cluster& cluster = *self.block->cluster;
  if (RaceDetector* races = races_of(self)) {
    if (publishes) races->finish_loads(self);
    publishes ? races->release(self, cluster.rendezvous) : races->release_relaxed(self, cluster.rendezvous);
  }
  self.cluster_phase = cluster.phase;
  ++cluster.arrived_threads;
  complete_if_full(cluster);
}

void check_named_barrier(int number, int threads) {
  if (number < 0 || number >= named_barriers) fail("named barrier ", number, " does not exist: they end at 15");
  if (threads <= 0 || threads % warp_size != 0) {
    fail("named barrier ", number, " is given ", threads, " threads, which is not a positive multiple of 32");
  }
}

}  // namespace

void leave_barriers(const Thread& self) {
  Cluster& cluster = *self.block->cluster;
  if (RaceDetector* races = races_of(self)) {
    races->finish_loads(self);
    for (Rendezvous* rendezvous : {&cluster.rendezvous, &self.block->named[0].rendezvous})
      races->release(self, *rendezvous);
  }
  --cluster.live_threads;
  if (self.cluster_phase == cluster.phase) --cluster.arrived_threads;
  complete_if_full(cluster);
  complete_if_full(*self.block, self.block->named[0]);
}

int sync_block(bool predicate) {
  int votes = predicate ? 1 : 0;
  execute([&](Thread& self) {
    meet(self, "__syncthreads", all_lanes, &votes, [&](std::uint32_t lanes) {
      NamedBarrier& barrier = self.block->named[0];
      for_each_lane(lanes, [&](int lane) { barrier.votes += operands_of<int>(self, lane); });
      sync_as_warp(self, 0, 0);
      for_each_lane(lanes, [&](int lane) { operands_of<int>(self, lane) = barrier.final_votes; });
    });
  });
  return votes;
}

}  // namespace estoc::sim::detail

namespace estoc::arch {

using namespace sim::detail;

void named_barrier_sync(int barrier, int threads) {
  execute([&](Thread& self) {
    check_named_barrier(barrier, threads);
    meet(self, "named_barrier_sync", all_lanes, nullptr, [&](std::uint32_t) { sync_as_warp(self, barrier, threads); });
  });
}

void named_barrier_arrive(int barrier, int threads) {
  execute([&](Thread& self) {
    check_named_barrier(barrier, threads);
    meet(self, "named_barrier_arrive", all_lanes, nullptr,
         [&](std::uint32_t) { arrive_as_warp(self, barrier, threads); });
  });
}

void cluster_arrive() {
  execute_on_hopper("cluster_arrive", [](Thread& self) { arrive_on_cluster(self, true); });
}

void cluster_arrive_relaxed() {
  execute_on_hopper("cluster_arrive", [](Thread& self) { arrive_on_cluster(self, false); });
}

void cluster_wait() {
  execute_on_hopper("cluster_wait", [](Thread& self) {
    if (self.cluster_phase < 0) fail("cluster_wait is called with no cluster_arrive before it");
    Cluster& cluster = *self.block->cluster;
    wait_until(
        self, cluster.waiters, [&] { return cluster.phase != self.cluster_phase; },
        [&] {
          return text("the cluster barrier: ", cluster.arrived_threads, " of ", cluster.live_threads,
                      " threads have arrived");
        });
    self.cluster_phase = -1;
    if (RaceDetector* races = races_of(self)) races->acquire(self, cluster.rendezvous);
  });
}

}  // namespace estoc::arch

#include "mbarrier.hpp"

#include <cstdlib>
#include <cstring>

#include <estoc/sim/arch.hpp>

#include "fault.hpp"
#include "scheduler.hpp"
#include "watch/races.hpp"

namespace estoc::sim::detail {
namespace {

constexpr int max_count = (1 << 20) - 1;

// A barrier's eight bytes hold this plus its place in the block's list, so overwriting them is noticed.
constexpr std::uint64_t first_handle = 0xFFFF'BA22'FFFF'0000;

std::uint32_t offset_of(const char* who, const Thread& self, const arch::Barrier& barrier) {
  return self.block->shared.locate(who, &barrier, sizeof barrier, alignof(arch::Barrier));
}

Mbarrier* mbarrier_at(const Block& block, std::uint32_t offset) {
  std::uint64_t handle = 0;
  std::memcpy(&handle, block.shared.at(offset), sizeof handle);
  const std::uint64_t index = handle - first_handle;
  if (index >= block.mbarriers.size() || block.mbarriers[index]->offset != offset) return nullptr;
  return block.mbarriers[index].get();
}

std::string describe(const Mbarrier& barrier) {
  std::string boxes;
  for (const auto& [rows, bytes] : barrier.boxes) {
    boxes += text(boxes.empty() ? "; a tma_load onto it had" : ", and another", " a box of ", rows, " rows of ", bytes,
                  " bytes");
  }
  return text("the mbarrier at shared offset ", barrier.offset, " (in phase ", barrier.phase, ", with ",
              barrier.pending_arrivals, " of ", barrier.expected_arrivals, " arrivals and ", barrier.pending_bytes,
              " bytes outstanding", barrier.pending_bytes != 0 ? boxes : "", ")");
}

void complete_if_done(Mbarrier& barrier) {
  if (barrier.pending_arrivals != 0 || barrier.pending_bytes != 0) return;
  ++barrier.phase;
  barrier.rendezvous.complete();
  barrier.pending_arrivals = barrier.expected_arrivals;
  barrier.waiters.wake_all();
}

void add_pending_bytes(Mbarrier& barrier, int bytes) {
  barrier.pending_bytes += bytes;
  if (std::abs(barrier.pending_bytes) > max_count) fail(describe(barrier), " can count only ", max_count, " bytes");
}

}  // namespace

Mbarrier& find_mbarrier(const char* who, const Thread& self, const arch::Barrier& barrier, const Block& owner) {
  const std::uint32_t offset = offset_of(who, self, barrier);
  Mbarrier* found = mbarrier_at(owner, offset);
  if (found == nullptr) {
    fail(who, " uses the mbarrier at shared offset ", offset, " of ", owner,
         ", which is not initialised yet or has been overwritten");
  }
  scheduler_of(self).note_progress();
  return *found;
}

void arrive(Mbarrier& barrier) {
  if (barrier.pending_arrivals == 0) fail("one arrival too many on ", describe(barrier));
  --barrier.pending_arrivals;
  complete_if_done(barrier);
}

void arrive(const Thread& self, Mbarrier& barrier) {
  if (RaceDetector* races = races_of(self)) races->release(self, barrier.rendezvous);
  arrive(barrier);
}

void land_bytes(Mbarrier& barrier, int bytes) {
  add_pending_bytes(barrier, -bytes);
  complete_if_done(barrier);
}

}  // namespace estoc::sim::detail

namespace estoc::arch {

using namespace sim::detail;

void barrier_init(Barrier& barrier, int arrivals) {
  execute([&](Thread& self) {
    if (arrivals < 1 || arrivals > max_count) fail("barrier_init: arrivals is ", arrivals, ", not 1 to ", max_count);
    Block& block = *self.block;
    const std::uint32_t offset = offset_of("barrier_init", self, barrier);
    Mbarrier* state = mbarrier_at(block, offset);
    if (state == nullptr) {
      barrier.state = first_handle + block.mbarriers.size();
      state = block.mbarriers.emplace_back(std::make_unique<Mbarrier>()).get();
    }
    *state = {.offset = offset, .expected_arrivals = arrivals, .pending_arrivals = arrivals};
  });
}

void fence_barrier_init() {
  execute_on_hopper("fence_barrier_init", [](Thread&) {});
}

void barrier_arrive(Barrier& barrier) {
  execute([&](Thread& self) { arrive(self, find_mbarrier("barrier_arrive", self, barrier, *self.block)); });
}

void barrier_arrive_expecting(Barrier& barrier, int bytes) {
  execute_on_hopper("barrier_arrive_expecting", [&](Thread& self) {
    if (bytes < 0 || bytes > max_count) fail("barrier_arrive_expecting: bytes is ", bytes, ", not 0 to ", max_count);
    Mbarrier& state = find_mbarrier("barrier_arrive_expecting", self, barrier, *self.block);
    add_pending_bytes(state, bytes);
    arrive(self, state);
  });
}

void barrier_wait(Barrier& barrier, std::uint32_t parity) {
  execute_on_hopper("barrier_wait", [&](Thread& self) {
    if (parity > 1) fail("barrier_wait: parity is ", parity, ", not 0 or 1");
    Mbarrier& state = find_mbarrier("barrier_wait", self, barrier, *self.block);
    wait_until(
        self, state.waiters, [&] { return state.phase % 2 != parity; },
        [&] { return text("parity ", parity, " of ", describe(state)); });
    if (RaceDetector* races = races_of(self)) races->acquire(self, state.rendezvous);
  });
}

}  // namespace estoc::arch

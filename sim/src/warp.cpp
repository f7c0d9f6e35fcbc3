#include "warp.hpp"

#include <estoc/sim/arch.hpp>

#include "fault.hpp"
#include "watch/watch.hpp"

namespace estoc::sim::detail {
namespace {

std::uint32_t missing_lanes(const Thread& self) {
  const Warp& warp = *self.warp;
  const std::uint32_t wanted = self.meeting_mask & warp.live;
  std::uint32_t missing = wanted & ~warp.gathering;
  if (missing != 0) return missing;
  for_each_lane(wanted, [&](int lane) {
    const Thread& other = warp.lanes[lane];
    if (other.meeting != self.meeting || other.meeting_mask != self.meeting_mask) missing |= other.bit();
  });
  return missing;
}

}  // namespace

std::uint32_t gather(Thread& self, const char* instruction, std::uint32_t mask) {
  if ((mask & self.bit()) == 0) fail(instruction, "'s mask ", Hex{mask}, " leaves out the calling lane, ", self.lane);
  Warp& warp = *self.warp;
  self.meeting = instruction;
  self.meeting_mask = mask;
  warp.gathering |= self.bit();
  warp.held |= self.bit();
  while ((warp.held & self.bit()) != 0) {
    if ((warp.gathering & self.bit()) != 0 && missing_lanes(self) == 0) {
      const std::uint32_t lanes = mask & warp.live;
      warp.gathering &= ~lanes;
      self.followers = lanes & ~self.bit();
      if (lanes == warp.live) warp.requests.flush();
      return lanes;
    }
    sleep(self, [&] { return text("lanes ", Hex{missing_lanes(self)}, " of the warp to reach ", instruction); });
  }
  return 0;
}

void dismiss(Thread& leader) {
  leader.warp->held &= ~(leader.followers | leader.bit());
  leader.warp->wake(leader.followers);
  leader.followers = 0;
}

void order_lanes(const Thread& leader) {
  if (RaceDetector* races = races_of(leader)) races->sync_lanes(*leader.warp, leader.followers | leader.bit());
}

void require_whole_warp(const char* instruction, std::uint32_t lanes) {
  if (lanes != all_lanes) fail(instruction, " needs the whole warp, but lanes ", Hex{~lanes}, " are not running");
}

int lane() {
  return execute([](Thread& self) { return self.lane; });
}

void sync_warp(std::uint32_t mask) {
  execute([&](Thread& self) { meet(self, "__syncwarp", mask, nullptr, [&](std::uint32_t) { order_lanes(self); }); });
}

std::uint64_t shuffle(std::uint32_t mask, std::uint64_t value, int source) {
  struct Exchange {
    std::uint64_t value;
    int source;
    std::uint64_t result;
  } own{value, source, 0};
  execute([&](Thread& self) {
    meet(self, "a shuffle", mask, &own, [&](std::uint32_t lanes) {
      for_each_lane(lanes, [&](int lane) {
        auto& exchange = operands_of<Exchange>(self, lane);
        const bool defined = (lanes >> exchange.source & 1) != 0;
        exchange.result = defined ? operands_of<Exchange>(self, exchange.source).value : ~std::uint64_t{0};
      });
    });
  });
  return own.result;
}

std::uint32_t vote(std::uint32_t mask, bool predicate) {
  std::uint32_t own = predicate ? 1 : 0;
  execute([&](Thread& self) {
    meet(self, "a vote", mask, &own, [&](std::uint32_t lanes) {
      std::uint32_t ballot = 0;
      for_each_lane(lanes, [&](int lane) { ballot |= operands_of<std::uint32_t>(self, lane) << lane; });
      for_each_lane(lanes, [&](int lane) { operands_of<std::uint32_t>(self, lane) = ballot; });
    });
  });
  return own;
}

std::uint32_t reduce(std::uint32_t mask, std::uint32_t value, std::uint32_t (*combine)(std::uint32_t, std::uint32_t)) {
  execute([&](Thread& self) {
    meet(self, "a warp reduction", mask, &value, [&](std::uint32_t lanes) {
      for_each_lane(self.followers, [&](int lane) { value = combine(value, operands_of<std::uint32_t>(self, lane)); });
      for_each_lane(lanes, [&](int lane) { operands_of<std::uint32_t>(self, lane) = value; });
    });
  });
  return value;
}

void set_registers(int registers) {
  execute_on_hopper("setmaxnreg", [&](Thread& self) {
    meet(self, "setmaxnreg", all_lanes, nullptr, [&](std::uint32_t) {
      Block& block = *self.block;
      const int more = (registers - self.warp->registers) * warp_size;
      wait_until(
          self, block.register_waiters, [&] { return block.spare_registers >= more; },
          [&] {
            return text("registers, to grow from ", self.warp->registers, " to ", registers, " a thread: a warp needs ",
                        more, " more, and the block's pool has ", block.spare_registers);
          });
      block.spare_registers -= more;
      self.warp->registers = registers;
      block.register_waiters.wake_all();
    });
  });
}

void* shared_memory(std::size_t bytes) {
  return execute([&](Thread& self) {
    const SharedMemory& shared = self.block->shared;
    if (bytes > shared.size()) {
      fail("the kernel's storage reaches outside shared memory: it takes ", bytes, " bytes, but dynamicSmemBytes is ",
           shared.size());
    }
    return shared.at(0);
  });
}

}  // namespace estoc::sim::detail

namespace estoc::arch {

using namespace sim::detail;

std::uint32_t shared_address(const void* pointer) {
  return execute([&](Thread& self) {
    // As on the hardware, the block's rank is in the top byte.
    const std::uint32_t offset = self.block->shared.locate("shared_address", pointer, 0, 1);
    return (static_cast<std::uint32_t>(self.block->rank) << 24) + reserved_shared_bytes + offset;
  });
}

bool elect_one() {
  return execute_on_hopper("elect_one", [](Thread& self) {
    bool elected = false;
    meet(self, "elect_one", all_lanes, &elected,
         [&](std::uint32_t lanes) { operands_of<bool>(self, std::countr_zero(lanes)) = true; });
    return elected;
  });
}

void wait_for_previous_kernel() {
  execute([](Thread& self) {
    if (RaceDetector* races = races_of(self)) races->wait_for_previous_kernel(self);
  });
}

bool depends_on_loads(bool computed) {
  execute([](Thread& self) {
    if (RaceDetector* races = races_of(self)) races->finish_loads(self);
  });
  return computed;
}

void allow_stale_reads(bool allowed) {
  execute([&](Thread& self) { self.allows_stale_reads = allowed; });
}

std::uint32_t load_acquire(const std::uint32_t* global) {
  execute([&](Thread& self) {
    watch_global(self, false, global, sizeof *global);
    poll(global);
  });
  return __atomic_load_n(global, __ATOMIC_ACQUIRE);
}

}  // namespace estoc::arch

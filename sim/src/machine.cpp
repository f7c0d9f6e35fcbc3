#include "machine.hpp"

#include <algorithm>

#include "barriers.hpp"
#include "fault.hpp"
#include "scheduler.hpp"

namespace estoc::sim::detail {
namespace {

/// The most that the compiler can have given each thread, since launch bounds are invisible here.
int initial_registers(int warps) {
  const int padded_warps = (warps + warps_per_warpgroup - 1) / warps_per_warpgroup * warps_per_warpgroup;
  return std::min(256, registers_per_multiprocessor / (padded_warps * warp_size) / 8 * 8);
}

void exit_block(const Block& block) {
  block.shared.check_guards();
  if (block.shared.has_writes_in_flight()) {
    fail("the block exits while a copy to its shared memory is in flight: wait on that copy's barrier first");
  }
}

/// As "0-31, 64".
std::string ranges(std::vector<int> numbers) {
  std::sort(numbers.begin(), numbers.end());
  std::string result;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    result += text(first == 0 ? "" : ", ", numbers[first]);
    if (last > first) result += text('-', numbers[last]);
  }
  return result;
}

std::string describe_waits(const Block& block) {
  if (block.live_warps == 0) return text("\n", block, " has exited");
  std::vector<std::pair<std::string, std::vector<int>>> groups;
  for (const Warp& warp : block.warps) {
    // The other lanes of a warp-wide instruction wait for whatever the lane that executes it does.
    std::uint32_t followers = 0;
    for (const Thread& thread : warp.lanes) followers |= thread.followers;
    for_each_lane(warp.live & ~followers, [&](int lane) {
      const Thread& thread = warp.lanes[lane];
      const std::string why =
          thread.reason.describe ? thread.reason.describe(thread.reason.closure) + at(thread.site()) : "its turn";
      auto group = std::find_if(groups.begin(), groups.end(), [&](const auto& other) { return other.first == why; });
      if (group == groups.end()) group = groups.insert(group, {why, {}});
      for_each_lane(thread.followers | thread.bit(),
                    [&](int l) { group->second.push_back(warp.index * warp_size + l); });
    });
  }
  std::string result = text("\n", block, ":");
  for (const auto& [why, threads] : groups) {
    const bool one = threads.size() == 1;
    result += text(one ? "\n  thread " : "\n  threads ", ranges(threads), one ? " waits for " : " wait for ", why);
  }
  return result;
}

}  // namespace

void WaitList::wake_all() {
  for (Thread* thread : threads_) thread->warp->wake(thread->bit());
  threads_.clear();
}

void Warp::wake(std::uint32_t mask) {
  runnable |= mask & live;
  if (runnable == 0 || scheduled) return;
  scheduled = true;
  block->cluster->scheduler->make_ready(*this);
}

Block::Block(Cluster& parent, uint3 position, int rank_in_cluster, dim3 shape, std::uint32_t shared_bytes)
    : cluster(&parent),
      index(position),
      rank(rank_in_cluster),
      warps((shape.x * shape.y * shape.z + warp_size - 1) / warp_size),
      live_warps(static_cast<int>(warps.size())),
      shared(shared_bytes) {
  for (int w = 0; w < live_warps; ++w) {
    warps[w].block = this;
    warps[w].index = w;
    warps[w].registers = initial_registers(live_warps);
  }
  for (unsigned t = 0; t < shape.x * shape.y * shape.z; ++t) {
    Warp& warp = warps[t / warp_size];
    Thread& thread = warp.lanes[t % warp_size];
    thread.warp = &warp;
    thread.block = this;
    thread.lane = static_cast<int>(t % warp_size);
    thread.index = {t % shape.x, t / shape.x % shape.y, t / shape.x / shape.y};
    warp.live |= thread.bit();
    ++parent.live_threads;
  }
}

std::ostream& operator<<(std::ostream& out, const Block& block) {
  out << "block " << dim3(block.index);
  if (block.cluster->blocks.size() > 1) out << " of rank " << block.rank;
  return out;
}

std::ostream& operator<<(std::ostream& out, const Thread& thread) {
  return out << *thread.block << ", thread " << thread.warp->index * warp_size + thread.lane;
}

Block& peer(const char* who, const Block& block, int rank) {
  std::deque<Block>& blocks = block.cluster->blocks;
  if (rank < 0 || rank >= static_cast<int>(blocks.size())) {
    fail(who, " names rank ", rank, ", but the cluster's size is ", blocks.size());
  }
  if (blocks[rank].live_warps == 0) {
    fail(who, " reaches ", blocks[rank],
         ", which has exited: a block must stay, at a cluster barrier for one, while a peer can still reach it");
  }
  return blocks[rank];
}

void exit_thread(Thread& self) {
  Warp& warp = *self.warp;
  Block& block = *self.block;
  if (!warp.products.empty()) fail("the thread exits with a wgmma in flight: wgmma_commit and wgmma_wait come first");
  if (!self.stores.empty()) {
    const std::string place = at(self.latest_store);
    fail("the thread exits while its tma_store still reads shared memory: tma_store_commit and tma_store_wait_read ",
         "come first", place.empty() ? "" : "\n  the store is", place);
  }
  warp.live &= ~self.bit();
  warp.wake(warp.gathering);
  if (warp.live == 0) {
    warp.requests.flush();
    --block.live_warps;
  }
  leave_barriers(self);
  if (block.live_warps == 0) exit_block(block);
}

std::string describe_waits(const Cluster& cluster) {
  std::string result;
  for (const Block& block : cluster.blocks) result += describe_waits(block);
  return result;
}

}  // namespace estoc::sim::detail

// The state of a running kernel: threads in warps in blocks in clusters.
#pragma once

#include <vector_types.h>

#include <array>
#include <bit>
#include <cstdint>
#include <deque>
#include <memory>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include "fiber.hpp"
#include "hardware.hpp"
#include "shared_memory.hpp"
#include "watch/clocks.hpp"
#include "watch/registers.hpp"
#include "watch/requests.hpp"
#include "watch/site.hpp"

namespace estoc::sim::detail {

struct Thread;
struct Warp;
struct Block;
struct Cluster;
struct TmaStore;
struct WarpProduct;
class RaceDetector;
class Scheduler;

/// Threads asleep until something changes.
class WaitList {
 public:
  void add(Thread& thread) { threads_.push_back(&thread); }
  void wake_all();

 private:
  std::vector<Thread*> threads_;
};

/// Asynchronous operations that are committed in groups, and waited for oldest first.
template <class Operation>
class Groups {
 public:
  void add(Operation operation) { entries_.push_back({std::move(operation), committed_}); }
  void commit() { ++committed_; }

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  /// Operations are numbered from 0 in the order added. These bound the unfinished ones.
  [[nodiscard]] std::size_t begin() const { return finished_; }
  [[nodiscard]] std::size_t end() const { return finished_ + entries_.size(); }
  Operation& operator[](std::size_t number) { return entries_[number - finished_].operation; }

  /// The end of those that a wait must finish, if it leaves `pending` groups.
  [[nodiscard]] std::size_t covered(int pending) const {
    std::size_t count = 0;
    while (count < entries_.size() && entries_[count].group < committed_ - pending) ++count;
    return finished_ + count;
  }

  template <class Finish>
  void finish_before(std::size_t limit, Finish finish) {
    if (limit <= finished_) return;
    for (std::size_t number = finished_; number < limit; ++number) finish((*this)[number]);
    entries_.erase(entries_.begin(), entries_.begin() + static_cast<std::ptrdiff_t>(limit - finished_));
    finished_ = limit;
  }

 private:
  struct Entry {
    Operation operation;
    std::int64_t group;
  };

  std::vector<Entry> entries_;
  std::size_t finished_ = 0;
  std::int64_t committed_ = 0;
};

struct AsyncCopy {
  const void* global;
  std::uint32_t offset;
  int bytes;
  int valid_bytes;
};

/// Why a thread sleeps, put into words only if there is a deadlock.
struct Reason {
  const void* closure = nullptr;
  std::string (*describe)(const void* closure) = nullptr;
};

struct Thread {
  [[nodiscard]] std::uint32_t bit() const { return 1U << lane; }
  /// Of the instruction that it is in.
  [[nodiscard]] Site site() const { return calls.site(return_address); }

  Warp* warp = nullptr;
  Block* block = nullptr;
  int lane = 0;
  uint3 index{};
  Fiber fiber;
  Reason reason;
  bool is_in_simulator = true;  // And not in the kernel's own code.
  const void* return_address = nullptr;
  mutable CallStack calls;
  TouchedRegisters touched;
  bool allows_stale_reads = false;

  // The warp-wide instruction that the thread is in.
  const char* meeting = nullptr;
  std::uint32_t meeting_mask = 0;
  std::uint32_t followers = 0;  // The lanes for which it is executing that instruction.
  void* operands = nullptr;

  Groups<AsyncCopy> copies;
  Groups<std::shared_ptr<TmaStore>> stores;
  Site latest_store = Site::unknown;
  std::vector<std::shared_ptr<TmaStore>> read_stores;  // They may not have reached global memory yet.
  std::size_t products_issued = 0;
  std::int64_t product_commits = 0;
  bool has_wgmma_fence = false;
  std::int64_t cluster_phase = -1;  // Of an arrival that it has not yet waited for.
  const void* polled = nullptr;
};

struct Warp {
  void wake(std::uint32_t mask);

  Block* block = nullptr;
  int index = 0;
  std::array<Thread, warp_size> lanes;
  std::uint32_t live = 0;
  std::uint32_t runnable = 0;
  std::uint32_t gathering = 0;  // At a warp-wide instruction that others have yet to reach.
  std::uint32_t held = 0;       // At one that has not finished.
  bool scheduled = false;
  int registers = 0;
  Groups<std::shared_ptr<WarpProduct>> products;
  std::int64_t product_commits = 0;
  WarpRequests requests;
};

struct Mbarrier {
  std::uint32_t offset = 0;
  int expected_arrivals = 0;
  int pending_arrivals = 0;
  int pending_bytes = 0;
  std::uint64_t phase = 0;
  WaitList waiters;
  Rendezvous rendezvous;
  std::uint32_t agent = 0;  // None, until the race detector gives it one.
  // The rows and the bytes in a row of each box that TMA has loaded onto it. A box that differs from its tile is the
  // usual cause of a wrong count of bytes.
  std::set<std::pair<int, std::uint32_t>> boxes;
};

struct NamedBarrier {
  int expected_threads = 0;  // 0 for all that have not exited.
  int arrived_threads = 0;
  int votes = 0;
  int final_votes = 0;
  std::uint64_t phase = 0;
  WaitList waiters;
  Rendezvous rendezvous;
};

struct Block {
  Block(Cluster& parent, uint3 position, int rank_in_cluster, dim3 shape, std::uint32_t shared_bytes);

  Cluster* cluster;
  uint3 index;
  int rank;
  std::vector<Warp> warps;
  int live_warps;
  SharedMemory shared;
  std::vector<std::unique_ptr<Mbarrier>> mbarriers;
  std::array<NamedBarrier, named_barriers> named;
  int spare_registers = 0;
  WaitList register_waiters;
};

struct Cluster {
  Scheduler* scheduler = nullptr;
  std::deque<Block> blocks;
  int live_threads = 0;
  int events = 0;
  std::shared_ptr<RaceDetector> races;
  bool has_executed = false;  // Any instruction.

  // The cluster barrier.
  int arrived_threads = 0;
  std::int64_t phase = 0;
  WaitList waiters;
  Rendezvous rendezvous;
};

std::ostream& operator<<(std::ostream& out, const Block& block);
std::ostream& operator<<(std::ostream& out, const Thread& thread);

template <class Visit>
void for_each_lane(std::uint32_t mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

/// A block of the cluster, which must still be there.
Block& peer(const char* who, const Block& block, int rank);

/// Checks what the thread leaves unfinished, and lets go whatever waited only for it.
void exit_thread(Thread& self);

/// Who waits for what, a line for each group of threads.
std::string describe_waits(const Cluster& cluster);

}  // namespace estoc::sim::detail

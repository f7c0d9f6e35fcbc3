// Finding data races in the shared memory of one cluster, whatever order its threads ran in.
#pragma once

#include <string>
#include <vector>

#include "machine.hpp"
#include "watch/access.hpp"

namespace estoc::sim::detail {

class RaceDetector {
 public:
  explicit RaceDetector(const Cluster& cluster);

  /// Faults if an earlier access to these bytes of `owner` conflicts and does not happen before this one. An access
  /// that ends on an mbarrier is given it. Call it before an asynchronous operation is added to its groups.
  void access(Thread& self, Access kind, const Block& owner, std::uint32_t offset, std::uint32_t bytes, Site site,
              Mbarrier* landing = nullptr);

  // How threads learn of one another.
  void sync_lanes(const Warp& warp, std::uint32_t lanes);
  void release(const Thread& self, Rendezvous& rendezvous);
  /// A relaxed arrival publishes no ordinary write, but whatever has finished before it has still finished.
  void release_relaxed(const Thread& self, Rendezvous& rendezvous);
  void acquire(const Thread& self, const Rendezvous& rendezvous);

  /// The thread's first `count` operations of this role are over.
  void finish(const Thread& self, Role role, std::size_t count);
  /// They will be by the time that this completes.
  void finish(const Thread& self, Role role, std::size_t count, Rendezvous& rendezvous) const;
  /// The thread has the values of its loads so far.
  void finish_loads(const Thread& self);
  void fence_async(const Thread& self);

  /// Whether the thread, or another that it has synchronised with since, has waited for the previous kernel.
  [[nodiscard]] bool follows_previous_kernel(const Thread& self) const;
  void wait_for_previous_kernel(const Thread& self);

 private:
  /// An access to some of the 16 bytes of a chunk.
  struct Record {
    std::uint32_t agent;
    Epoch epoch;
    Site site;
    std::uint16_t thread;
    std::uint16_t bytes;  // A bit for each that no later write has replaced.
    Access kind;
  };

  struct Chunk {
    std::vector<Record> writes;
    std::vector<Record> reads;
  };

  struct BlockState {
    std::vector<Chunk> chunks;
    Rendezvous fenced;  // All that its threads knew at their fence_async_shared calls.
  };

  [[nodiscard]] std::size_t number_of(const Thread& thread) const;
  [[nodiscard]] Knowledge& knowledge(const Thread& thread) { return threads_[number_of(thread)]; }
  [[nodiscard]] static std::uint32_t agent_of(std::size_t thread, Role role);
  Record record_of(const Thread& self, Access kind, Site site, Mbarrier* landing);

  /// Why the earlier access may not be over in time; null if it is.
  [[nodiscard]] const char* hazard(const Record& earlier, const Record& later, const BlockState& block) const;
  [[noreturn]] void report(const Record& earlier, const Record& later, const Block& owner, std::uint32_t offset,
                           const char* hazard) const;
  static void add_read(std::vector<Record>& reads, const Record& read);

  const Cluster& cluster_;
  std::size_t block_threads_;  // In whole warps.
  std::vector<Knowledge> threads_;
  std::vector<Joiner> joiners_;  // One for each warp.
  std::vector<BlockState> blocks_;
  std::uint32_t previous_kernel_;  // An agent, after those of the warps. The mbarriers' come next.
  std::uint32_t agents_;
  Rendezvous previous_kernel_ended_;
};

/// Null unless the thread's kernel is instrumented.
inline RaceDetector* races_of(const Thread& thread) { return thread.block->cluster->races.get(); }

}  // namespace estoc::sim::detail

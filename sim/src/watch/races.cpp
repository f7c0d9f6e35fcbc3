#include "watch/races.hpp"

#include <tuple>

#include "fault.hpp"

namespace estoc::sim::detail {
namespace {

/// What would have ordered an access of this kind before a later one.
const char* missing_after(Access earlier) {
  switch (earlier) {
    case Access::wgmma:
      return "the wgmma may still be reading: its warp must call wgmma_wait first, and any other warp needs a barrier "
             "after that";
    case Access::tma_store:
      return "the tma_store may still be reading: its thread must call tma_store_wait_read first, and any other "
             "thread needs a barrier after that";
    case Access::copy_async:
      return "the copy_async may still be writing: its thread must call copy_async_wait first, and any other thread "
             "needs a barrier after that";
    case Access::tma_load:
    case Access::store_to_peer: return "no wait on its mbarrier orders them";
    default: return "no barrier orders them";
  }
}

}  // namespace

RaceDetector::RaceDetector(const Cluster& cluster)
    : cluster_(cluster),
      block_threads_(cluster.blocks.front().warps.size() * warp_size),
      threads_(cluster.blocks.size() * block_threads_),
      joiners_(threads_.size() / warp_size),
      blocks_(cluster.blocks.size()),
      previous_kernel_(static_cast<std::uint32_t>(joiners_.size() * warp_agents)),
      agents_(previous_kernel_ + 1) {
  for (std::size_t thread = 0; thread < threads_.size(); ++thread) {
    threads_[thread].first_near = thread / warp_size * warp_agents;
    threads_[thread].near[agent_in_warp(Role::thread, static_cast<int>(thread % warp_size))] = 1;
  }
  previous_kernel_ended_.add(previous_kernel_, 1);
  previous_kernel_ended_.complete();
}

std::size_t RaceDetector::number_of(const Thread& thread) const {
  return thread.block->rank * block_threads_ + static_cast<std::size_t>(thread.warp->index * warp_size + thread.lane);
}

std::uint32_t RaceDetector::agent_of(std::size_t thread, Role role) {
  return static_cast<std::uint32_t>(thread / warp_size * warp_agents +
                                    agent_in_warp(role, static_cast<int>(thread % warp_size)));
}

RaceDetector::Record RaceDetector::record_of(const Thread& self, Access kind, Site site, Mbarrier* landing) {
  const std::size_t thread = number_of(self);
  const auto by = [&](std::uint32_t agent, std::size_t epoch) {
    return Record{agent, static_cast<Epoch>(epoch), site, static_cast<std::uint16_t>(thread), 0, kind};
  };
  if (landing != nullptr) {
    // An mbarrier is the agent of the bytes that land on it, and its phases are their epochs.
    if (landing->agent == 0) landing->agent = agents_++;
    landing->rendezvous.add(landing->agent, static_cast<Epoch>(landing->phase + 1));
    return by(landing->agent, landing->phase + 1);
  }
  switch (kind) {
    case Access::copy_async: return by(agent_of(thread, Role::copies), self.copies.end() + 1);
    case Access::tma_store: return by(agent_of(thread, Role::stores), self.stores.end() + 1);
    case Access::wgmma: return by(agent_of(thread, Role::products), self.products_issued);
    default: return by(agent_of(thread, Role::thread), threads_[thread].near[agent_in_warp(Role::thread, self.lane)]);
  }
}

const char* RaceDetector::hazard(const Record& earlier, const Record& later, const BlockState& block) const {
  if (earlier.kind == Access::atomic && later.kind == Access::atomic) return nullptr;
  const Knowledge& known = threads_[later.thread];
  const bool is_load = earlier.kind == Access::load || earlier.kind == Access::load_matrices;
  if (is_load && known.of(agent_of(earlier.thread, Role::loads)) >= earlier.epoch) return nullptr;
  if (known.of(earlier.agent) < earlier.epoch) return missing_after(earlier.kind);
  if (is_load && later.kind == Access::tma_load) {
    return "the arrival that frees the buffer can overtake that load: call fence_async_shared before it, or make it "
           "depend on the loaded values";
  }
  const bool needs_fence = (earlier.kind == Access::store || earlier.kind == Access::store_matrices) &&
                           (later.kind == Access::wgmma || later.kind == Access::tma_store);
  if (needs_fence && epoch_in(block.fenced.arrived(), earlier.agent) < earlier.epoch) {
    return "no fence_async_shared comes between them, in the thread that wrote or after a barrier with it";
  }
  return nullptr;
}

void RaceDetector::access(Thread& self, Access kind, const Block& owner, std::uint32_t offset, std::uint32_t bytes,
                          Site site, Mbarrier* landing) {
  BlockState& block = blocks_[owner.rank];
  block.chunks.resize(owner.shared.size() / chunk_bytes + 1);
  Record own = record_of(self, kind, site, landing);
  for (std::uint32_t first = offset, end = 0; first < offset + bytes; first = end) {
    end = std::min(first / chunk_bytes * chunk_bytes + chunk_bytes, offset + bytes);
    own.bytes = static_cast<std::uint16_t>(((1U << (end - first)) - 1) << first % chunk_bytes);
    Chunk& chunk = block.chunks[first / chunk_bytes];
    const auto check = [&](const std::vector<Record>& records) {
      for (const Record& earlier : records) {
        const auto common = static_cast<unsigned>(earlier.bytes & own.bytes);
        const char* const reason = common == 0 ? nullptr : hazard(earlier, own, block);
        if (reason != nullptr)
          report(earlier, own, owner, first / chunk_bytes * chunk_bytes + std::countr_zero(common), reason);
      }
    };
    check(chunk.writes);
    if (!writes(kind)) {
      add_read(chunk.reads, own);
      continue;
    }
    check(chunk.reads);
    // Whatever conflicts with those that this write follows conflicts with it too. Atomics replace only their own.
    for (std::vector<Record>* records : {&chunk.writes, &chunk.reads}) {
      for (Record& earlier : *records) {
        if (kind != Access::atomic || (earlier.kind == kind && earlier.agent == own.agent)) earlier.bytes &= ~own.bytes;
      }
      std::erase_if(*records, [](const Record& earlier) { return earlier.bytes == 0; });
    }
    chunk.writes.push_back(own);
  }
}

/// Only an agent's latest read of the same bytes matters. The others are dropped whenever the list would have to grow.
void RaceDetector::add_read(std::vector<Record>& reads, const Record& read) {
  constexpr std::size_t few = 32;
  if (reads.size() >= few && reads.size() == reads.capacity()) {
    const auto source = [](const Record& record) { return std::tuple(record.agent, record.bytes, record.kind); };
    std::ranges::sort(reads, std::greater{},
                      [&](const Record& record) { return std::pair(source(record), record.epoch); });
    const auto same = [&](const Record& left, const Record& right) { return source(left) == source(right); };
    reads.erase(std::unique(reads.begin(), reads.end(), same), reads.end());
    reads.reserve(2 * reads.size());
  }
  reads.push_back(read);
}

void RaceDetector::report(const Record& earlier, const Record& later, const Block& owner, std::uint32_t offset,
                          const char* hazard) const {
  const Block& block = cluster_.blocks[earlier.thread / block_threads_];
  const bool is_alone = cluster_.blocks.size() == 1;
  fail("data race on shared offset ", offset, is_alone ? "" : text(" of ", owner), ": ", hazard,  //
       "\n  earlier: ", name_of(earlier.kind), " by thread ", earlier.thread % block_threads_,    //
       is_alone ? "" : text(" of ", block), at(earlier.site),                                     //
       "\n  later: ", name_of(later.kind), " by thread ", later.thread % block_threads_);
}

void RaceDetector::sync_lanes(const Warp& warp, std::uint32_t lanes) {
  Knowledge* const own = &knowledge(warp.lanes[0]);
  Joiner& joiner = joiners_[number_of(warp.lanes[0]) / warp_size];
  Knowledge all{.first_near = own->first_near};
  for_each_lane(lanes, [&](int lane) {
    for (int agent = 0; agent < warp_agents; ++agent)
      all.near[agent] = std::max(all.near[agent], own[lane].near[agent]);
    if (own[lane].far != all.far) all.far = joiner(all.far, own[lane].far);
  });
  for_each_lane(lanes, [&](int lane) {
    own[lane] = all;
    ++own[lane].near[agent_in_warp(Role::thread, lane)];
  });
}

void RaceDetector::release(const Thread& self, Rendezvous& rendezvous) {
  rendezvous.add(knowledge(self));
  ++knowledge(self).near[agent_in_warp(Role::thread, self.lane)];
}

void RaceDetector::release_relaxed(const Thread& self, Rendezvous& rendezvous) {
  const Knowledge& known = knowledge(self);
  Clock finished = known.far ? *known.far : Clock{};
  finished.resize(agents_);
  join(finished, known.near, known.first_near);
  for (std::size_t thread = 0; thread < threads_.size(); thread += warp_size) {
    std::fill_n(&finished[agent_of(thread, Role::thread)], warp_size, 0);
  }
  rendezvous.add(finished);
}

void RaceDetector::acquire(const Thread& self, const Rendezvous& rendezvous) {
  SharedClock& far = knowledge(self).far;
  far = joiners_[number_of(self) / warp_size](far, rendezvous.completed());
}

void RaceDetector::finish(const Thread& self, Role role, std::size_t count) {
  Epoch& known = knowledge(self).near[agent_in_warp(role, self.lane)];
  known = std::max(known, static_cast<Epoch>(count));
}

void RaceDetector::finish(const Thread& self, Role role, std::size_t count, Rendezvous& rendezvous) const {
  rendezvous.add(agent_of(number_of(self), role), static_cast<Epoch>(count));
}

void RaceDetector::finish_loads(const Thread& self) {
  finish(self, Role::loads, knowledge(self).near[agent_in_warp(Role::thread, self.lane)]++);
}

void RaceDetector::fence_async(const Thread& self) {
  // A fence also covers the loads of the lanes that have synchronised with this one.
  Knowledge& known = knowledge(self);
  blocks_[self.block->rank].fenced.add(known);
  for (int lane = 0; lane < warp_size; ++lane) {
    Epoch& loads = known.near[agent_in_warp(Role::loads, lane)];
    loads = std::max(loads, known.near[agent_in_warp(Role::thread, lane)]);
  }
  ++known.near[agent_in_warp(Role::thread, self.lane)];
}

bool RaceDetector::follows_previous_kernel(const Thread& self) const {
  return threads_[number_of(self)].of(previous_kernel_) > 0;
}

void RaceDetector::wait_for_previous_kernel(const Thread& self) { acquire(self, previous_kernel_ended_); }

}  // namespace estoc::sim::detail

// Happens-before among the threads of a cluster and their asynchronous operations, by vector clocks.
//
// An agent is whatever does things in an order of its own. Each numbers what it does, in epochs from 1. An access
// happens before a thread's next one if the thread knows of the epoch in which the access's agent made it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "hardware.hpp"

namespace estoc::sim::detail {

using Epoch = std::uint32_t;

/// The latest epoch that is known of each agent. Those past its end are 0.
using Clock = std::vector<Epoch>;
using SharedClock = std::shared_ptr<const Clock>;

inline Epoch epoch_in(const Clock& clock, std::size_t agent) { return agent < clock.size() ? clock[agent] : 0; }

/// Adds what is known of the agents from `first` on.
template <class Epochs>
void join(Clock& clock, const Epochs& known, std::size_t first = 0) {
  clock.resize(std::max(clock.size(), first + known.size()));
  for (std::size_t i = 0; i < known.size(); ++i) clock[first + i] = std::max(clock[first + i], known[i]);
}

/// A thread's agents.
enum class Role : std::uint8_t {
  thread,
  loads,     // Follows `thread`: its loads up to this epoch have really been made, and not merely issued.
  copies,    // Its copy_async calls, in the order that they were issued.
  stores,    // Its TMA stores' reads, likewise.
  products,  // Its warp's wgmmas, likewise. All the lanes share this one.
};

inline constexpr int warp_agents = static_cast<int>(Role::products) * warp_size + 1;

constexpr int agent_in_warp(Role role, int lane) {
  return static_cast<int>(role) * warp_size + (role == Role::products ? 0 : lane);
}

/// What one thread knows. Warps synchronise among their lanes far more often than with one another, so what it knows of
/// its own warp is kept apart, and the rest is shared with the threads that learnt it at the same barrier.
struct Knowledge {
  std::array<Epoch, warp_agents> near{};
  std::size_t first_near = 0;
  SharedClock far;

  [[nodiscard]] Epoch of(std::size_t agent) const {
    return std::max(agent - first_near < near.size() ? near[agent - first_near] : 0, far ? epoch_in(*far, agent) : 0);
  }
};

/// What a barrier passes from those who arrive to those who wait.
class Rendezvous {
 public:
  void add(const Knowledge& knowledge) {
    if (knowledge.far && knowledge.far != latest_far_) join(arrived_, *(latest_far_ = knowledge.far));
    join(arrived_, knowledge.near, knowledge.first_near);
  }
  void add(const Clock& clock) { join(arrived_, clock); }
  void add(std::size_t agent, Epoch epoch) { join(arrived_, std::array{epoch}, agent); }

  void complete() {
    if (!arrived_.empty()) completed_ = std::make_shared<const Clock>(arrived_);
  }

  [[nodiscard]] const Clock& arrived() const { return arrived_; }
  [[nodiscard]] const SharedClock& completed() const { return completed_; }

 private:
  Clock arrived_;
  SharedClock latest_far_;
  SharedClock completed_;
};

/// Joins clocks for one warp. Its lanes nearly always ask for the same, and then share one result.
class Joiner {
 public:
  SharedClock operator()(const SharedClock& own, const SharedClock& other) {
    if (!own || !other || own == other) return own ? own : other;
    if (own != own_ || other != other_) {
      Clock both = *own;
      join(both, *other);
      joined_ = both == *other ? other : both == *own ? own : std::make_shared<const Clock>(std::move(both));
      own_ = own;
      other_ = other;
    }
    return joined_;
  }

 private:
  SharedClock own_;
  SharedClock other_;
  SharedClock joined_;
};

}  // namespace estoc::sim::detail

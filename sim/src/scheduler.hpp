#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "card.hpp"
#include "fault.hpp"
#include "machine.hpp"
#include "runtime/memory.hpp"
#include "watch/footprint.hpp"

namespace estoc::sim::detail {

struct Launch {
  dim3 grid;
  dim3 block;
  dim3 cluster;
  std::uint32_t shared_bytes = 0;
  int resident_clusters = 0;
  const Card* card = nullptr;
  bool dependent = false;
  std::function<void()> kernel;
};

/// Runs one launch on the calling host thread. A random warp runs until all its lanes sleep. Only when no warp can run
/// does a random asynchronous operation complete: as late as it can, so that a missing wait is never lucky.
class Scheduler {
 public:
  Scheduler(const Launch& launch, std::uint64_t seed) : launch_(launch), random_(seed) {}

  /// Throws the first fault.
  void run();

  [[nodiscard]] const Card& card() const { return *launch_.card; }
  [[nodiscard]] bool is_dependent() const { return launch_.dependent; }
  [[nodiscard]] Footprint& footprint() { return footprint_; }
  /// Whether it lies in an allocation, where a kernel's parameters and constants do not.
  [[nodiscard]] bool is_global(const void* address);
  void make_ready(Warp& warp) { ready_.push_back(&warp); }
  /// `complete` runs later, perhaps after `issuer` has exited.
  void post(const Thread& issuer, std::function<void()> complete);
  /// Counts one turn of a spinning thread. Too many, with nothing else going on, are a deadlock.
  void note_spin() { ++spins_; }
  void note_progress() { spins_ = 0; }
  /// The launch ends once the running thread gives way.
  void stop(const Thread& culprit, const std::exception& fault, Site site);

 private:
  struct Event {
    const Thread* issuer;
    Site site;
    std::function<void()> complete;
  };

  template <class T>
  T take_random(std::vector<T>& items);
  void admit_cluster();
  void retire_if_done(const Cluster& cluster);
  void run_warp(Warp& warp);
  void complete(const Event& event);
  [[nodiscard]] std::string describe_deadlock() const;
  static void run_thread();

  const Launch& launch_;
  std::mt19937_64 random_;
  std::vector<std::uint32_t> unstarted_;
  std::list<Cluster> resident_;
  std::vector<Warp*> ready_;
  std::vector<Event> events_;
  int spins_ = 0;
  std::string fault_;
  Footprint footprint_;
  std::vector<AddressRange> allocations_;  // Those that it has touched,
  std::vector<AddressRange> others_;       // and likewise the gaps between allocations.
};

extern constinit thread_local Thread* running_thread;

inline Scheduler& scheduler_of(const Thread& thread) { return *thread.block->cluster->scheduler; }

/// Runs an instruction for the calling thread. A fault ends the thread here, and is not thrown through the kernel.
template <class Instruction>
auto execute_at(const void* return_address, Instruction instruction) {
  if (running_thread == nullptr) throw std::logic_error("a device function was called outside a kernel");
  struct Scope {
    Thread& self;
    bool was_in_simulator;
    ~Scope() { self.is_in_simulator = was_in_simulator; }
  } const scope{*running_thread, running_thread->is_in_simulator};
  Thread& self = scope.self;
  self.is_in_simulator = true;
  if (!scope.was_in_simulator) {
    self.return_address = return_address;
    self.block->cluster->has_executed = true;
  }
  try {
    return instruction(self);
  } catch (const std::exception& fault) {
    scheduler_of(self).stop(self, fault, self.site());
  }
  self.fiber.end();
}

/// It is inlined into the function that the kernel calls, so that the return address is in the kernel.
template <class Instruction>
[[gnu::always_inline]] inline auto execute(Instruction instruction) {
  return execute_at(__builtin_return_address(0), instruction);
}

inline void require_capability(const Thread& self, const char* who, int compute_capability) {
  const Card& card = scheduler_of(self).card();
  if (card.compute_capability >= compute_capability) return;
  fail(who, " needs sm_", compute_capability, ", but the ", card.name, " is sm_", card.compute_capability);
}

/// `execute`, for an instruction that earlier cards lack.
template <class Instruction>
[[gnu::always_inline]] inline auto execute_on_hopper(const char* who, Instruction instruction) {
  return execute([&](Thread& self) {
    require_capability(self, who, hopper);
    return instruction(self);
  });
}

/// Sleeps until woken. A sleeper may be dropped, so its frames must own nothing.
template <class Describe>
void sleep(Thread& self, const Describe& describe) {
  self.reason = {&describe,
                 [](const void* closure) -> std::string { return (*static_cast<const Describe*>(closure))(); }};
  self.fiber.suspend();
  self.reason = {};
}

template <class Done, class Describe>
void wait_until(Thread& self, WaitList& list, Done done, const Describe& describe) {
  while (!done()) {
    list.add(self);
    sleep(self, describe);
  }
}

/// Sleeps for as long as an asynchronous operation would take.
void delay(Thread& self, const char* what);

}  // namespace estoc::sim::detail

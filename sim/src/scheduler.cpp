#include "scheduler.hpp"

#include <device_functions.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "fault.hpp"

// NOLINTBEGIN(readability-identifier-naming)
constinit thread_local uint3 threadIdx{};
constinit thread_local uint3 blockIdx{};
constinit thread_local dim3 blockDim;
constinit thread_local dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace estoc::sim::detail {
namespace {

constexpr int spins_in_a_deadlock = 1 << 20;
constexpr std::size_t clusters_in_a_report = 2;

uint3 position_in(dim3 shape, std::uint32_t number) {
  return {number % shape.x, number / shape.x % shape.y, number / shape.x / shape.y};
}

dim3 clusters_of(const Launch& launch) {
  return {launch.grid.x / launch.cluster.x, launch.grid.y / launch.cluster.y, launch.grid.z / launch.cluster.z};
}

}  // namespace

constinit thread_local Thread* running_thread = nullptr;

template <class T>
T Scheduler::take_random(std::vector<T>& items) {
  std::swap(items[random_() % items.size()], items.back());
  T item = std::move(items.back());
  items.pop_back();
  return item;
}

void Scheduler::run() {
  gridDim = launch_.grid;
  blockDim = launch_.block;
  const dim3 clusters = clusters_of(launch_);
  unstarted_.resize(std::size_t{clusters.x} * clusters.y * clusters.z);
  std::iota(unstarted_.begin(), unstarted_.end(), 0U);

  while (fault_.empty() && !(unstarted_.empty() && resident_.empty())) {
    if (!unstarted_.empty() && std::ssize(resident_) < launch_.resident_clusters) {
      admit_cluster();
    } else if (!ready_.empty()) {
      run_warp(*take_random(ready_));
    } else if (!events_.empty() && spins_ < spins_in_a_deadlock) {
      complete(take_random(events_));
    } else {
      fault_ = describe_deadlock();
    }
  }
  previous_footprint() = std::move(footprint_);
  if (!fault_.empty()) fail(fault_);
}

bool Scheduler::is_global(const void* address) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  if (std::ranges::any_of(allocations_, [&](const AddressRange& range) { return range.holds(number, 1); })) return true;
  if (std::ranges::any_of(others_, [&](const AddressRange& range) { return range.holds(number, 1); })) return false;
  const AddressRange before = mapping_before(number);
  if (before.holds(number, 1)) return allocations_.emplace_back(before), true;
  others_.push_back({before.end, start_of_mapping_after(number)});
  return false;
}

void Scheduler::admit_cluster() {
  const dim3 shape = launch_.cluster;
  const uint3 origin = position_in(clusters_of(launch_), take_random(unstarted_));
  Cluster& cluster = resident_.emplace_back();
  cluster.scheduler = this;
  for (std::uint32_t rank = 0; rank < shape.x * shape.y * shape.z; ++rank) {
    const uint3 inner = position_in(shape, rank);
    const uint3 index{origin.x * shape.x + inner.x, origin.y * shape.y + inner.y, origin.z * shape.z + inner.z};
    Block& block = cluster.blocks.emplace_back(cluster, index, rank, launch_.block, launch_.shared_bytes);
    for (Warp& warp : block.warps) warp.wake(all_lanes);
  }
}

void Scheduler::retire_if_done(const Cluster& cluster) {
  if (cluster.live_threads > 0 || cluster.events > 0) return;
  resident_.remove_if([&](const Cluster& other) { return &other == &cluster; });
}

void Scheduler::run_warp(Warp& warp) {
  blockIdx = warp.block->index;
  // Either order, so that lanes which share data without __syncwarp show it.
  const bool upwards = random_() % 2 == 0;
  while (warp.runnable != 0 && fault_.empty()) {
    Thread& thread = warp.lanes[upwards ? std::countr_zero(warp.runnable) : 31 - std::countl_zero(warp.runnable)];
    warp.runnable &= ~thread.bit();
    threadIdx = thread.index;
    running_thread = &thread;
    thread.fiber.resume(run_thread);
    running_thread = nullptr;
  }
  warp.scheduled = false;
  retire_if_done(*warp.block->cluster);
}

void Scheduler::run_thread() {
  execute([](Thread& self) {
    const std::function<void()>& kernel = scheduler_of(self).launch_.kernel;
    self.is_in_simulator = false;
    kernel();
    self.is_in_simulator = true;
    self.return_address = nullptr;
    scheduler_of(self).note_progress();
    exit_thread(self);
  });
}

void Scheduler::post(const Thread& issuer, std::function<void()> complete) {
  events_.push_back({&issuer, issuer.site(), std::move(complete)});
  ++issuer.block->cluster->events;
}

void Scheduler::complete(const Event& event) {
  try {
    event.complete();
  } catch (const Fault& fault) {
    stop(*event.issuer, fault, event.site);
  }
  Cluster& cluster = *event.issuer->block->cluster;
  --cluster.events;
  retire_if_done(cluster);
}

void Scheduler::stop(const Thread& culprit, const std::exception& fault, Site site) {
  // A race's report ends with its later access, which is this one.
  const std::string_view what = fault.what();
  const std::string place = at(site);
  fault_ = text(culprit, ": ", what, place.empty() || what.starts_with("data race") ? "" : "\n ", place);
}

std::string Scheduler::describe_deadlock() const {
  std::string report = "deadlock: no thread can go on";
  std::size_t described = 0;
  for (const Cluster& cluster : resident_) {
    if (described++ < clusters_in_a_report) report += describe_waits(cluster);
  }
  if (described > clusters_in_a_report)
    report += text("\nother clusters that wait: ", described - clusters_in_a_report);
  if (!unstarted_.empty()) report += text("\nclusters that have had no room to start: ", unstarted_.size());
  return report;
}

void delay(Thread& self, const char* what) {
  bool over = false;
  scheduler_of(self).post(self, [&] {
    over = true;
    self.warp->wake(self.bit());
  });
  while (!over) sleep(self, [&] { return what; });
}

void poll(const void* address) {
  execute([&](Thread& self) {
    if (std::exchange(self.polled, address) != address) return;
    scheduler_of(self).note_spin();
    delay(self, "a change in memory, spinning");
  });
}

void note_progress() {
  execute([](Thread& self) {
    self.polled = nullptr;
    scheduler_of(self).note_progress();
  });
}

void pause() {
  execute([](Thread& self) {
    scheduler_of(self).note_spin();
    delay(self, "the end of __nanosleep");
  });
}

void trap() {
  execute([](Thread&) { fail("the kernel called __trap"); });
  __builtin_unreachable();
}

}  // namespace estoc::sim::detail

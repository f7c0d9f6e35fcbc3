// A reference kernel that runs an operation's definition on the CPU's threads. A `Definition` names its `Problem`,
// counts its independent `tasks`, and can `run` any one.
#pragma once

#include "core/kernel.hpp"
#include "cpu/threads.hpp"

namespace estoc::detail {

template <class Definition, class P = typename Definition::Problem>
class HostDefinition final : public StreamingKernel<P> {
 public:
  HostDefinition()
      : StreamingKernel<P>("reference_" + std::string(P::operation.name) + "_cpu", Device::Kind::cpu,
                           "Any problem, in FP64", Family::reference) {}

  void run(const P& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    constexpr std::int64_t tasks_worth_a_thread = 64;
    const std::int64_t tasks = Definition::tasks(problem);
    cpu::share_out(tasks, cpu::thread_count(problem.limits.max_threads, tasks / tasks_worth_a_thread),
                   [&](std::int64_t task, int /*thread*/) { Definition::run(problem, task); });
  }
};

}  // namespace estoc::detail

// A reference kernel that runs an operation's definition on the GPU, with a thread for each of its tasks.
#pragma once

#include "core/kernel.hpp"
#include "cuda/limited_grid.hpp"

namespace estoc::detail {

inline constexpr int definition_threads = 128;

template <class Definition>
__global__ void __launch_bounds__(definition_threads)
    run_definition(const __grid_constant__ typename Definition::Problem problem) {
  for_each_index({Definition::tasks(problem)},
                 [&](std::int64_t task, std::int64_t /*y*/, std::int64_t /*z*/) { Definition::run(problem, task); });
}

template <class Definition, class P = typename Definition::Problem>
class DeviceDefinition final : public StreamingKernel<P> {
 public:
  DeviceDefinition()
      : StreamingKernel<P>("reference_" + std::string(P::operation.name) + "_cuda", Device::Kind::cuda,
                           "Any problem, in FP64; sm_80 and later", Family::reference) {}

  void run(const P& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    launch(run_definition<Definition>,
           {.grid = limited_grid({Definition::tasks(problem)}, {definition_threads}, problem.limits.max_sms),
            .block = to_dim3({definition_threads}),
            .stream = static_cast<cudaStream_t>(resources.stream)},
           problem);
  }
};

}  // namespace estoc::detail

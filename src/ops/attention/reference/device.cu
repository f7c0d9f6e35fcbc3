// Attention's definitions, on the GPU: a thread for each task.
#include "core/manifest.hpp"
#include "cuda/limited_grid.hpp"
#include "ops/attention/reference/definition.hpp"

namespace estoc::detail {
namespace {

constexpr int definition_threads = 128;

template <class Definition>
__global__ void __launch_bounds__(definition_threads)
    reference_attention(const __grid_constant__ typename Definition::Problem problem) {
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
    launch(reference_attention<Definition>,
           {.grid = limited_grid({Definition::tasks(problem)}, {definition_threads}, problem.limits.max_sms),
            .block = to_dim3({definition_threads}),
            .stream = static_cast<cudaStream_t>(resources.stream)},
           problem);
  }
};

}  // namespace

void add_gpu_reference_attention(Manifest& manifest) {
  manifest.add<DeviceDefinition<AttentionDefinition>>();
  manifest.add<DeviceDefinition<AttentionBackwardDefinition>>();
  manifest.add<DeviceDefinition<MergeDefinition>>();
}

}  // namespace estoc::detail

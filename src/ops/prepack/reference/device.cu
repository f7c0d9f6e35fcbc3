// Prepacking on the GPU: a thread for each row's scales, and then one for each 16 bytes of codes.
#include <estoc/tile/grid.hpp>

#include "core/manifest.hpp"
#include "ops/prepack/reference/definition.hpp"

namespace estoc::detail {
namespace {

__global__ void prepack_rows(const __grid_constant__ PrepackProblem problem, Extent rows) {
  for_each_index(
      rows, [&](std::int64_t row, std::int64_t batch, std::int64_t /*z*/) { RowPrepacker(problem, batch, row).run(); });
}

__global__ void prepack_runs(const __grid_constant__ PrepackProblem problem, Extent runs) {
  for_each_index(
      runs, [&](std::int64_t run, std::int64_t row, std::int64_t batch) { prepack_run(problem, batch, row, run); });
}

class DeviceReferencePrepack final : public StreamingKernel<PrepackProblem> {
 public:
  DeviceReferencePrepack()
      : StreamingKernel("reference_prepack_cuda", Device::Kind::cuda, "Any weight, code by code; sm_80 and later",
                        Family::reference) {}

  void run(const PrepackProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    auto* const stream = static_cast<cudaStream_t>(resources.stream);
    const Extent rows{problem.rows, problem.batches};
    const Extent runs{problem.row_bytes() / 16, problem.rows, problem.batches};
    launch(prepack_rows, launch_covering(rows, stream), problem, rows);
    launch(prepack_runs, launch_covering(runs, stream), problem, runs);
  }
};

}  // namespace

void add_gpu_prepack(Manifest& manifest) { manifest.add<DeviceReferencePrepack>(); }

}  // namespace estoc::detail

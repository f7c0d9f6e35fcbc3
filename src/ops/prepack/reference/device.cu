// Prepacking and 2:4 compression on the GPU, with a thread for each short run of a row.
#include <estoc/tile/grid.hpp>

#include "core/manifest.hpp"
#include "cuda/backend.hpp"
#include "cuda/limited_grid.hpp"
#include "ops/prepack/reference/definition.hpp"
#include "ops/prepack/reference/sparse_run.hpp"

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

using Offence = unsigned long long;  // What `atomicMin` takes.

/// Finds the first offence if there is somewhere to put it, and else writes.
template <class Run>
__global__ void sparse_runs(const __grid_constant__ SparsifyProblem problem, Extent runs, Offence* first) {
  for_each_index(runs, [&](std::int64_t number, std::int64_t row, std::int64_t batch) {
    const Run run(problem, batch, row, number);
    if (first == nullptr) return run.write();
    if (const Offence offence = run.offence(); offence != Run::no_offence) atomicMin(first, offence);
  });
}

class DeviceReferenceSparsify final : public StreamingKernel<SparsifyProblem> {
 public:
  DeviceReferenceSparsify()
      : StreamingKernel("reference_sparsify_cuda", Device::Kind::cuda,
                        "Any weight, element by element; sm_80 and later", Family::reference) {}

  [[nodiscard]] std::size_t workspace_bytes(const SparsifyProblem& problem) const override {
    return problem.work == SparsifyProblem::Work::compress ? sizeof(Offence) : 0;
  }

  void run(const SparsifyProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    auto* const stream = static_cast<cudaStream_t>(resources.stream);
    const auto kernel = size_of(problem.dense.values.type) == 1 ? sparse_runs<SparseRun<std::uint8_t>>
                                                                : sparse_runs<SparseRun<std::uint16_t>>;
    const Extent runs{ceil_div(problem.columns, metadata_depth), problem.rows, problem.batches};
    const Extent block = choose_block(runs, 256);
    const Launch shape{
        .grid = limited_grid(runs, block, problem.limits.max_sms), .block = to_dim3(block), .stream = stream};
    if (problem.work == SparsifyProblem::Work::compress) {
      auto* const first = reinterpret_cast<Offence*>(resources.workspace);
      check_cuda(cudaMemsetAsync(first, 0xff, sizeof(Offence), stream), "checking a weight");
      launch(kernel, shape, problem, runs, first);
      Offence offence = 0;
      check_cuda(cudaMemcpyAsync(&offence, first, sizeof(Offence), cudaMemcpyDeviceToHost, stream),
                 "checking a weight");
      gpu::synchronize(resources.stream);
      require_no_offence(problem, offence);
    }
    launch(kernel, shape, problem, runs, static_cast<Offence*>(nullptr));
  }
};

}  // namespace

void add_gpu_prepack(Manifest& manifest) {
  manifest.add<DeviceReferencePrepack>();
  manifest.add<DeviceReferenceSparsify>();
}

}  // namespace estoc::detail

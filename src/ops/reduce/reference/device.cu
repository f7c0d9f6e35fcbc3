// The definition of a reduction, on the GPU: a row of threads for each output.
#include <estoc/tile/grid.hpp>

#include "core/manifest.hpp"
#include "ops/reduce/reference/definition.hpp"

namespace estoc::detail {
namespace {

constexpr int most_threads = 256;

template <class Reducer>
struct Shares {
  typename Reducer::Accumulator of_thread[most_threads];
};

template <class Reducer>
__global__ void reference_reduce(const __grid_constant__ ReduceProblem problem, Reducer reducer, Extent blocks) {
  auto* const row = arch::shared_memory<Shares<Reducer>>().of_thread + threadIdx.y * blockDim.x;
  for_each_block(blocks, [&](std::int64_t block, std::int64_t /*y*/, std::int64_t /*z*/) {
    const std::int64_t output = block * blockDim.y + threadIdx.y;
    const bool exists = output < problem.kept.count;
    const OutputPlace place = problem.kept.place_of(exists ? output : 0);
    if (exists) row[threadIdx.x] = combine_terms(problem, reducer, place, threadIdx.x, blockDim.x);
    __syncthreads();
    if (exists && threadIdx.x == 0) {
      auto combined = row[0];
      ESTOC_NO_UNROLL
      for (unsigned thread = 1; thread < blockDim.x; ++thread) combined = reducer(combined, row[thread]);
      write_result(problem, place, reducer.result(combined));
    }
    __syncthreads();
  });
}

class DeviceReferenceReduce final : public StreamingKernel<ReduceProblem> {
 public:
  DeviceReferenceReduce()
      : StreamingKernel("reference_reduce_cuda", Device::Kind::cuda,
                        "Any problem, in FP64, with a row of threads for each output; sm_80 and later",
                        Family::reference) {}

  void run(const ReduceProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    constexpr int terms_per_thread = 32;
    const Extent threads{max(problem.reduced.count / terms_per_thread, 1), problem.kept.count};
    const Extent block = choose_block(threads, most_threads);
    const Extent blocks{ceil_div(problem.kept.count, block.y)};
    visit_reference_reducer(problem, [&]<class Reducer>(const Reducer& reducer) {
      launch(reference_reduce<Reducer>,
             {.grid = to_dim3(grid_covering(blocks, {})),
              .block = to_dim3(block),
              .shared_bytes = shared_bytes_of<Shares<Reducer>>(),
              .stream = static_cast<cudaStream_t>(resources.stream)},
             problem, reducer, blocks);
    });
  }
};

}  // namespace

void add_gpu_reference_reduce(Manifest& manifest) { manifest.add<DeviceReferenceReduce>(); }

}  // namespace estoc::detail

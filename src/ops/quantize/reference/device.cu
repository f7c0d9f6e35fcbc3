// The definition of quantising, on the GPU: a block of threads for each block of the matrix.
#include <estoc/tile/grid.hpp>

#include "core/manifest.hpp"
#include "cuda/limited_grid.hpp"
#include "ops/quantize/reference/block.hpp"

namespace estoc::detail {
namespace {

constexpr int most_threads = 256;

struct Reaches {
  Reach of_thread[most_threads];
};

/// The block's threads number a power of two.
ESTOC_DEVICE Reach reach_of_block(const Reach& own) {
  Reach* const slots = arch::shared_memory<Reaches>().of_thread;
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  __syncthreads();  // The last result has been read.
  slots[thread] = own;
  for (unsigned half = blockDim.x * blockDim.y / 2; half > 0; half /= 2) {
    __syncthreads();
    if (thread < half) slots[thread] = slots[thread].with(slots[thread + half]);
  }
  __syncthreads();
  return slots[0];
}

__global__ void reference_quantize(const __grid_constant__ QuantizeProblem problem, QuantizeStep step, Extent blocks) {
  for_each_block(blocks, [&](std::int64_t block_column, std::int64_t block_row, std::int64_t batch) {
    quantize_block(problem, step, batch, {block_row, block_column}, {threadIdx.y, blockDim.y, threadIdx.x, blockDim.x},
                   [](const Reach& own) { return reach_of_block(own); });
  });
}

class DeviceReferenceQuantize final : public StreamingKernel<QuantizeProblem> {
 public:
  DeviceReferenceQuantize()
      : StreamingKernel("reference_quantize_cuda", Device::Kind::cuda,
                        "Any types, block shape and strides, with a block of threads for each; sm_80 and later",
                        Family::reference) {}

  void run(const QuantizeProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    for_each_step(problem,
                  [&](const QuantizeProblem& part, QuantizeStep step) { launch_step(part, step, resources.stream); });
  }

 private:
  static void launch_step(const QuantizeProblem& problem, QuantizeStep step, Stream stream) {
    const ScaledMatrix& out = problem.out;
    const Extent blocks{out.columns.count(problem.columns), out.rows.count(problem.rows), problem.batches};
    constexpr int columns_per_thread = 4;
    const Extent threads{ceil_div(min(out.columns.block, problem.columns), columns_per_thread),
                         min(out.rows.block, problem.rows)};
    launch(reference_quantize,
           {.grid = limited_grid(blocks, {}, problem.limits.max_sms),
            .block = to_dim3(choose_block(threads, most_threads)),
            .shared_bytes = shared_bytes_of<Reaches>(),
            .stream = static_cast<cudaStream_t>(stream)},
           problem, step, blocks);
  }
};

}  // namespace

void add_gpu_reference_quantize(Manifest& manifest) { manifest.add<DeviceReferenceQuantize>(); }

}  // namespace estoc::detail

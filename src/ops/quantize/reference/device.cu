// The definition of quantising, on the GPU: a block of threads for each block of the matrix.
#include <estoc/tile/grid.hpp>

#include "core/manifest.hpp"
#include "cuda/limited_grid.hpp"
#include "ops/quantize/reference/definition.hpp"

namespace estoc::detail {
namespace {

constexpr int most_threads = 256;

struct Magnitudes {
  float of_thread[most_threads];
};

/// The block's threads number a power of two.
ESTOC_DEVICE float largest_in_block(float magnitude) {
  float* const slots = arch::shared_memory<Magnitudes>().of_thread;
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  __syncthreads();  // The last result has been read.
  slots[thread] = magnitude;
  for (unsigned half = blockDim.x * blockDim.y / 2; half > 0; half /= 2) {
    __syncthreads();
    if (thread < half) slots[thread] = larger_magnitude(slots[thread], slots[thread + half]);
  }
  __syncthreads();
  return slots[0];
}

template <class Narrow>
__global__ void reference_quantize(const __grid_constant__ QuantizeProblem problem, Extent blocks) {
  for_each_block(blocks, [&](std::int64_t block_column, std::int64_t block_row, std::int64_t batch) {
    const BlockRange rows(problem.out.rows, block_row, problem.rows);
    const BlockRange columns(problem.out.columns, block_column, problem.columns);
    if (is_padding(problem.grouping, batch, rows.begin)) return;
    const auto for_each_element = [&](auto visit) {
      for (std::int64_t row = rows.begin + threadIdx.y; row < rows.end; row += blockDim.y) {
        for (std::int64_t column = columns.begin + threadIdx.x; column < columns.end; column += blockDim.x) {
          visit(value_to_quantize(problem, batch, row, column), row, column);
        }
      }
    };
    if (!problem.out.scales.present()) {
      return for_each_element(
          [&](float value, std::int64_t i, std::int64_t j) { store(problem.out.values, batch, i, j, value); });
    }
    float amax = 0;
    for_each_element(
        [&](float value, std::int64_t /*i*/, std::int64_t /*j*/) { amax = larger_magnitude(amax, fabsf(value)); });
    const float scale = scale_of(problem, largest_in_block(amax));
    if (threadIdx.x == 0 && threadIdx.y == 0) store_scale(problem.out.scales, batch, block_row, block_column, scale);
    for_each_element([&](float value, std::int64_t i, std::int64_t j) {
      problem.out.values.at<Narrow>(batch, i, j) = quantize_element<Narrow>(problem, value, scale);
    });
  });
}

class DeviceReferenceQuantize final : public StreamingKernel<QuantizeProblem> {
 public:
  DeviceReferenceQuantize()
      : StreamingKernel("reference_quantize_cuda", Device::Kind::cuda,
                        "Any block shape and strides, with a block of threads for each; sm_80 and later",
                        Family::reference) {}

  void run(const QuantizeProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    const ScaledMatrix& out = problem.out;
    const Extent blocks{out.columns.count(problem.columns), out.rows.count(problem.rows), problem.batches};
    constexpr int columns_per_thread = 4;
    const Extent threads{ceil_div(min(out.columns.block, problem.columns), columns_per_thread),
                         min(out.rows.block, problem.rows)};
    launch(out.values.type == DType::e4m3 ? reference_quantize<e4m3> : reference_quantize<e5m2>,
           {.grid = limited_grid(blocks, {}, problem.limits.max_sms),
            .block = to_dim3(choose_block(threads, most_threads)),
            .shared_bytes = shared_bytes_of<Magnitudes>(),
            .stream = static_cast<cudaStream_t>(resources.stream)},
           problem, blocks);
  }
};

}  // namespace

void add_gpu_reference_quantize(Manifest& manifest) { manifest.add<DeviceReferenceQuantize>(); }

}  // namespace estoc::detail

#include "bench_device/gpu_kernels.hpp"

#include <estoc/numeric/arithmetic.hpp>

namespace estoc::cli {
namespace {

constexpr int blocks = 1021;  // A prime, so that the work of checking each scale block is spread over many threads.
constexpr int threads_per_block = 256;
constexpr int all_threads = blocks * threads_per_block;
constexpr int lanes = 32;
constexpr unsigned all_lanes = 0xffffffff;

__device__ std::int64_t thread_number() { return blockIdx.x * threads_per_block + threadIdx.x; }

__global__ void fill_normal(void* data, DType type, std::int64_t count, std::uint64_t seed, float deviation) {
  for (std::int64_t index = thread_number(); index < count; index += all_threads) {
    write_normal(data, type, index, seed, deviation);
  }
}

/// One warp to a row.
__global__ void row_norms(OperandMatrix matrix, double* norms) {
  const int lane = threadIdx.x % lanes;
  for (std::int64_t row = thread_number() / lanes; row < matrix.batches * matrix.rows; row += all_threads / lanes) {
    const OperandMatrix own = matrix.in_batch(row / matrix.rows);
    const std::int64_t own_row = row % matrix.rows;
    double squares = 0;
    for (std::int64_t column = lane; column < matrix.columns; column += lanes) {
      const double value = own(own_row, column);
      squares += value * value;
    }
    for (int distance = lanes / 2; distance > 0; distance /= 2)
      squares += __shfl_xor_sync(all_lanes, squares, distance);
    if (lane == 0) norms[row] = sqrt(squares);
  }
}

__global__ void gather_parts(Fold fold) {
  for (std::int64_t part = thread_number(); part < fold.parts(); part += all_threads) fold.gather(part);
}

__global__ void finish_outputs(Fold fold) {
  for (std::int64_t output = thread_number(); output < fold.kept.size; output += all_threads) fold.finish(output);
}

__global__ void compare(Comparison comparison, Tally* total) {
  Tally own;
  for (std::int64_t position = comparison.begin() + thread_number(); position < comparison.end();
       position += all_threads) {
    comparison.judge(position, own);
  }
  // Non-negative floats compare in the same order as their bits.
  const unsigned worst = __reduce_max_sync(all_lanes, __float_as_uint(own.worst_share));
  if (threadIdx.x % lanes == 0) atomicMax(reinterpret_cast<unsigned*>(&total->worst_share), worst);
  if (own.wrong == 0) return;
  atomicAdd(&total->wrong, own.wrong);
  atomicMin(&total->first_wrong, own.first_wrong);
  atomicMax(&total->last_wrong, own.last_wrong);
  if (comparison.only >= 0) total->example = own.example;
}

__global__ void increment(float* values, int count) {
  if (thread_number() < count) values[thread_number()] += 1;
}

/// About the size of a GEMM kernel's tensor maps and arguments.
struct Parameters {
  char bytes[1024];
};

__global__ void empty(Parameters) {}

template <class... Arguments>
cudaError_t launch(void (*kernel)(Arguments...), cudaStream_t stream, Arguments... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = blocks;
  config.blockDim = threads_per_block;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace

cudaError_t launch_fill_normal(cudaStream_t stream, void* data, DType type, std::int64_t count, std::uint64_t seed,
                               float deviation) {
  return launch(fill_normal, stream, data, type, count, seed, deviation);
}

cudaError_t launch_row_norms(cudaStream_t stream, const OperandMatrix& matrix, double* norms) {
  return launch(row_norms, stream, matrix, norms);
}

cudaError_t launch_fold(cudaStream_t stream, const Fold& fold) {
  const cudaError_t status = launch(gather_parts, stream, fold);
  return status == cudaSuccess ? launch(finish_outputs, stream, fold) : status;
}

cudaError_t launch_compare(cudaStream_t stream, const Comparison& comparison, Tally* tally) {
  return launch(compare, stream, comparison, tally);
}

cudaError_t launch_increment(cudaStream_t stream, float* values, int count) {
  cudaLaunchConfig_t config{};
  config.gridDim = ceil_div(count, threads_per_block);
  config.blockDim = threads_per_block;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, increment, values, count);
}

cudaError_t launch_empty(cudaStream_t stream, bool dependent) {
  cudaLaunchAttribute pdl{};
  pdl.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  pdl.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = 1;
  config.blockDim = lanes;
  config.stream = stream;
  config.attrs = &pdl;
  config.numAttrs = dependent ? 1 : 0;
  return cudaLaunchKernelEx(&config, empty, Parameters{});
}

}  // namespace estoc::cli

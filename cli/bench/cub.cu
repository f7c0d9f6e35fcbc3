#include "bench/cub.hpp"

#include <cuda_bf16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>

namespace estoc::cli {
namespace {

struct StartOfRow {
  int columns;

  __host__ __device__ int operator()(int row) const { return row * columns; }
};

/// CUB accumulates in the type that the operator returns.
struct AddInF32 {
  __host__ __device__ float operator()(float first, float second) const { return first + second; }
};

}  // namespace

cudaError_t cub_sum(void* scratch, std::size_t& scratch_bytes, const RowSums& problem, cudaStream_t stream) {
  const auto starts = thrust::make_transform_iterator(thrust::counting_iterator<int>(0), StartOfRow{problem.columns});
  if (problem.type == DType::bf16) {
    return cub::DeviceSegmentedReduce::Reduce(scratch, scratch_bytes, static_cast<const __nv_bfloat16*>(problem.matrix),
                                              static_cast<__nv_bfloat16*>(problem.sums), problem.rows, starts,
                                              starts + 1, AddInF32{}, 0.0F, stream);
  }
  const auto* const matrix = static_cast<const float*>(problem.matrix);
  auto* const sums = static_cast<float*>(problem.sums);
  if (problem.rows == 1) return cub::DeviceReduce::Sum(scratch, scratch_bytes, matrix, sums, problem.columns, stream);
  return cub::DeviceSegmentedReduce::Sum(scratch, scratch_bytes, matrix, sums, problem.rows, starts, starts + 1,
                                         stream);
}

}  // namespace estoc::cli

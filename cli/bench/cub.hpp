// CUB's sums, apart from the rest so that nvcc compiles little.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include <estoc/dtype.hpp>

namespace estoc::cli {

/// The sum of each row of a packed matrix of f32 or bf16, accumulated in FP32.
struct RowSums {
  const void* matrix = nullptr;
  void* sums = nullptr;
  DType type = DType::f32;
  int rows = 0;
  int columns = 0;
};

/// As in CUB's own functions, with a null `scratch` it only sets `scratch_bytes`.
cudaError_t cub_sum(void* scratch, std::size_t& scratch_bytes, const RowSums& problem, cudaStream_t stream);

}  // namespace estoc::cli

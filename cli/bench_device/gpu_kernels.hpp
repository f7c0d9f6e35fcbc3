// The kernels that generate inputs and check results, apart from the rest so that nvcc compiles little.
#pragma once

#include <cuda_runtime_api.h>

#include "bench_device/comparison.hpp"
#include "bench_device/fold.hpp"

namespace estoc::cli {

cudaError_t launch_fill_normal(cudaStream_t stream, void* data, DType type, std::int64_t count, std::uint64_t seed,
                               float deviation);
cudaError_t launch_row_norms(cudaStream_t stream, const OperandMatrix& matrix, double* norms);
cudaError_t launch_fold(cudaStream_t stream, const Fold& fold);
/// Adds to a tally in the GPU's memory.
cudaError_t launch_compare(cudaStream_t stream, const Comparison& comparison, Tally* tally);
cudaError_t launch_increment(cudaStream_t stream, float* values, int count);
/// `dependent` asks for programmatic dependent launch (PDL), as the library's own launches do.
cudaError_t launch_empty(cudaStream_t stream, bool dependent);

}  // namespace estoc::cli

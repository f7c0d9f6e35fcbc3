// The kernels that follow a plain GEMM when nothing is fused, for the benchmarks. They move 16 bytes at a time, so
// their matrices must be packed, with rows of a multiple of 8 elements.
#pragma once

#include <estoc/kernel/epilogue/reduction_terms.hpp>
#include <estoc/tile/launch.hpp>

#include "layer.hpp"

namespace example {

struct alignas(16) Eight {
  estoc::bf16 values[8];
};

inline Eight* eights_of(const Matrix<estoc::bf16>& matrix) { return reinterpret_cast<Eight*>(matrix.view().data); }

inline constexpr int separate_threads = 256;

template <class Function, class... Inputs>
__global__ void elementwise_kernel(Function function, unsigned count, Eight* out, const Inputs*... inputs) {
  const unsigned index = blockIdx.x * separate_threads + threadIdx.x;
  if (index >= count) return;
  out[index] = [&](Inputs... in) {
    Eight results;
    for (int i = 0; i < 8; ++i) results.values[i] = estoc::bf16(function(static_cast<float>(in.values[i])...));
    return results;
  }(inputs[index]...);
}

/// Makes each element of `out` the `function` of those of the `inputs`, one of which may be `out`.
template <class Function, class... Inputs>
void elementwise(Function function, cudaStream_t stream, const Matrix<estoc::bf16>& out, const Inputs&... inputs) {
  const auto count = static_cast<unsigned>(out.view().rows * out.view().columns / 8);
  estoc::launch(elementwise_kernel<Function, std::remove_pointer_t<decltype(eights_of(inputs))>...>,
                {.grid = estoc::ceil_div(count, separate_threads), .block = separate_threads, .stream = stream},
                function, count, eights_of(out), eights_of(inputs)...);
}

template <class Reducer>
using RowTotal = estoc::BlockReduction<decltype(Reducer::identity()), estoc::Extent{separate_threads}>;

template <class Reducer>
__global__ void reduce_rows_kernel(const Eight* in, unsigned per_row, float* results) {
  auto total = Reducer::identity();
  for (unsigned index = threadIdx.x; index < per_row; index += separate_threads) {
    const Eight eight = in[std::size_t{blockIdx.x} * per_row + index];
    float terms[8];
    for (int i = 0; i < 8; ++i) terms[i] = static_cast<float>(eight.values[i]);
    // The fused epilogue's own arithmetic, so that the two differ only in the trip through memory.
    total = Reducer::combine(total, estoc::detail::Folding<Reducer>::fold(terms));
  }
  total = estoc::arch::shared_memory<RowTotal<Reducer>>().reduce(total, estoc::detail::Combine<Reducer>());
  if (threadIdx.x == 0) results[blockIdx.x] = Reducer::finish(total);
}

/// A block reads each row once.
template <class Reducer>
void reduce_rows(const Matrix<estoc::bf16>& in, const Matrix<float>& results, cudaStream_t stream) {
  const estoc::Launch shape{.grid = static_cast<unsigned>(in.view().rows),
                            .block = separate_threads,
                            .shared_bytes = estoc::shared_bytes_of<RowTotal<Reducer>>(),
                            .stream = stream};
  estoc::launch(reduce_rows_kernel<Reducer>, shape, eights_of(in), static_cast<unsigned>(in.view().columns / 8),
                results.view().data);
}

}  // namespace example

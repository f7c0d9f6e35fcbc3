// The second kernel of a reduction: it combines the warps' partial results in a fixed order, and finishes them.
#pragma once

#include <estoc/kernel/common/k_lanes.hpp>
#include <estoc/kernel/epilogue/params.hpp>
#include <estoc/kernel/epilogue/reduction_terms.hpp>
#include <estoc/numeric/floats.hpp>

namespace estoc::detail {

template <class Reducer>
using PartialLanes = LaneValues<StateOf<Reducer>, 1, KLanes::threads>;

template <class Result>
ESTOC_DEVICE void store_result(const Matrix& results, std::int64_t batch, std::int64_t line, Result result) {
  if (results.type == DType::f16) {
    results.at<f16>(batch, 0, line) = f16(static_cast<float>(result));
  } else if (results.type == DType::bf16) {
    results.at<bf16>(batch, 0, line) = bf16(static_cast<float>(result));
  } else {
    results.at<Result>(batch, 0, line) = result;
  }
}

template <class Reducer>
__global__ void __launch_bounds__(KLanes::threads) combine_partials(const __grid_constant__ PartialResults params) {
  using State = StateOf<Reducer>;
  const KLanes& lanes = params.lanes;
  const std::int64_t results = params.batches * params.lines;
  const std::int64_t outputs = lanes.outputs();
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  for (std::int64_t first = blockIdx.x * outputs; first < results; first += gridDim.x * outputs) {
    const std::int64_t result = first + own_output(lanes);
    const std::int64_t batch = result / params.lines;
    const std::int64_t line = result - batch * params.lines;
    const std::int64_t parts = result < results ? params.parts : 0;
    State total[] = {Reducer::identity()};
    ESTOC_NO_UNROLL
    for (std::int64_t part = own_lane(lanes); part < parts; part += PartialResults::unroll * lanes.count()) {
      const auto* const partials = static_cast<const State*>(params.partials) + batch * parts * params.lines + line;
      State states[PartialResults::unroll];
      ESTOC_UNROLL
      for (int i = 0; i < PartialResults::unroll; ++i) {
        const std::int64_t own = part + i * lanes.count();
        states[i] = own < parts ? partials[own * params.lines] : Reducer::identity();
      }
      total[0] = Reducer::combine(total[0], thread_reduce(states, Combine<Reducer>()));
    }
    combine_lanes(total, Combine<Reducer>(), {1 << lanes.shift, lanes.count() << lanes.shift},
                  arch::shared_memory<PartialLanes<Reducer>>());
    if (result < results && own_lane(lanes) == 0) store_result(params.results, batch, line, Reducer::finish(total[0]));
  }
}

/// Through the CUDA runtime that the author's kernel was linked with, which may not be the library's.
template <class Reducer>
cudaError_t launch_combine_partials(const cudaLaunchConfig_t& launch, const PartialResults& params) {
  return cudaLaunchKernelEx(&launch, combine_partials<Reducer>, params);
}

}  // namespace estoc::detail

// The loop of a kernel that adds the partial sums of K slices, in a fixed order.
#pragma once

#include <estoc/kernel/common/k_lanes.hpp>

#include "ops/gemm/cuda/add_slices.hpp"

namespace estoc::detail {

/// Calls `visit(element, its sum)`. The CTA has `KLanes::threads` threads, and `LaneSums<Value, 1>` in shared memory.
template <class Value, class Visit>
ESTOC_DEVICE void for_each_slice_sum(const Slices& params, Visit visit) {
  const KLanes& lanes = params.lanes;
  arch::wait_for_previous_kernel();
  // Only now, so that the next kernel's CTAs spread evenly over SMs that the products have left.
  arch::allow_next_kernel();
  for (std::uint32_t first = blockIdx.x * lanes.outputs(); first < params.elements;
       first += gridDim.x * lanes.outputs()) {
    const std::uint32_t element = first + own_output(lanes);
    const int slices = element < params.elements ? params.slices : 0;
    Value sum[1] = {};
    ESTOC_NO_UNROLL
    for (int slice = own_lane(lanes); slice < slices; slice += Slices::unroll * lanes.count()) {
      Value terms[Slices::unroll];
      ESTOC_UNROLL
      for (int i = 0; i < Slices::unroll; ++i) {
        const auto own = static_cast<std::uint32_t>(slice + i * lanes.count());
        terms[i] = own < static_cast<std::uint32_t>(slices)
                       ? static_cast<const Value*>(params.partials)[own * params.elements + element]
                       : Value{};
      }
      ESTOC_UNROLL
      for (const Value term : terms) sum[0] = multiply_add(term, Value{1}, sum[0]);
    }
    add_lanes(sum, lanes, arch::shared_memory<LaneSums<Value, 1>>());
    if (slices > 0 && own_lane(lanes) == 0) visit(element, sum[0]);
  }
}

}  // namespace estoc::detail

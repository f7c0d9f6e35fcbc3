// Split-K among the threads of one CTA: several lanes each sum a share of K for the same outputs.
#pragma once

#include <estoc/detail/accumulator_value.hpp>
#include <estoc/kernel/common/params.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc::detail {

/// This thread's share of K, and which of its CTA's outputs it works on.
ESTOC_DEVICE int own_lane(const KLanes& lanes) {
  return static_cast<int>(threadIdx.x >> lanes.shift) & (lanes.count() - 1);
}
ESTOC_DEVICE std::uint32_t own_output(const KLanes& lanes) {
  return lanes.shift == 0 ? threadIdx.x >> lanes.bits : threadIdx.x & ((1U << lanes.shift) - 1);
}

/// Where the sums of lanes in different warps meet.
template <class Value, int Count>
struct LaneSums {
  Value values[Count][KLanes::threads];
};

/// Leaves the totals in lane 0, added in a fixed order. The whole CTA calls it.
template <class Value, int Count>
ESTOC_DEVICE void add_lanes(Value (&sums)[Count], const KLanes& lanes, LaneSums<Value, Count>& shared) {
  const auto add = [](Value& sum, Value addend) { sum = multiply_add(addend, Value{1}, sum); };
  const int end = lanes.count() << lanes.shift;
  int distance = 1 << lanes.shift;
  ESTOC_NO_UNROLL
  for (; distance < estoc::min(end, warp_threads); distance *= 2) {
    ESTOC_UNROLL
    for (Value& sum : sums) add(sum, __shfl_xor_sync(~0U, sum, distance));
  }
  if (distance >= end) return;

  ESTOC_UNROLL
  for (int i = 0; i < Count; ++i) shared.values[i][threadIdx.x] = sums[i];
  __syncthreads();
  ESTOC_NO_UNROLL
  for (int other = distance; other < end && own_lane(lanes) == 0; other += distance) {
    ESTOC_UNROLL
    for (int i = 0; i < Count; ++i) add(sums[i], shared.values[i][threadIdx.x + other]);
  }
  __syncthreads();
}

}  // namespace estoc::detail

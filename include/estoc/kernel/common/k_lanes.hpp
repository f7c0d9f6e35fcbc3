// Split-K among the threads of one CTA: several lanes each sum a share of K for the same outputs.
#pragma once

#include <estoc/detail/accumulator_value.hpp>
#include <estoc/kernel/common/lane_reduction.hpp>
#include <estoc/kernel/common/params.hpp>

namespace estoc::detail {

/// This thread's share of K, and which of its CTA's outputs it works on.
ESTOC_DEVICE int own_lane(const KLanes& lanes) {
  return static_cast<int>(threadIdx.x >> lanes.shift) & (lanes.count() - 1);
}
ESTOC_DEVICE std::uint32_t own_output(const KLanes& lanes) {
  return lanes.shift == 0 ? threadIdx.x >> lanes.bits : threadIdx.x & ((1U << lanes.shift) - 1);
}

template <class Value, int Count>
using LaneSums = LaneValues<Value, Count, KLanes::threads>;

/// Leaves the totals in lane 0, added in a fixed order. The whole CTA calls it.
template <class Value, int Count>
ESTOC_DEVICE void add_lanes(Value (&sums)[Count], const KLanes& lanes, LaneSums<Value, Count>& shared) {
  const auto add = [](Value sum, Value addend) { return multiply_add(addend, Value{1}, sum); };
  combine_lanes(sums, add, {1 << lanes.shift, lanes.count() << lanes.shift}, shared);
}

}  // namespace estoc::detail

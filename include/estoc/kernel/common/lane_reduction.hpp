// Combining the values of lanes: threads whose numbers differ only in a range of bits. Unlike a `BlockReduction`, it
// divides nothing and gives the total to the first lane alone, which matters in a kernel that takes microseconds.
#pragma once

#include <estoc/tile/reduction.hpp>

namespace estoc::detail {

/// Neighbouring lanes are `step` threads apart, and the last lies before `end`. Both are powers of two.
struct LaneBits {
  int step;
  int end;
};

/// Where the values of lanes in different warps meet.
template <class Value, int Count, int Threads>
struct LaneValues {
  Value values[Count][Threads];
};

/// Gives each lane the totals of those in its warp. Returns how far apart the lanes are that remain to be combined.
template <class Value, int Count, class Combine>
ESTOC_DEVICE int combine_lanes_in_warp(Value (&totals)[Count], Combine combine, LaneBits lanes) {
  int distance = lanes.step;
  ESTOC_NO_UNROLL
  for (; distance < estoc::min(lanes.end, warp_threads); distance *= 2) {
    ESTOC_UNROLL
    for (Value& total : totals)
      total = combine(total, shuffle_words(total, [&](auto word) { return __shfl_xor_sync(~0U, word, distance); }));
  }
  return distance;
}

/// Leaves the totals in the first lane, combined in a fixed order. The whole block calls it, and has one axis.
template <class Value, int Count, int Threads, class Combine>
ESTOC_DEVICE void combine_lanes(Value (&totals)[Count], Combine combine, LaneBits lanes,
                                LaneValues<Value, Count, Threads>& shared) {
  const int distance = combine_lanes_in_warp(totals, combine, lanes);
  if (distance >= lanes.end) return;

  ESTOC_UNROLL
  for (int i = 0; i < Count; ++i) shared.values[i][threadIdx.x] = totals[i];
  __syncthreads();
  const bool is_first = (static_cast<int>(threadIdx.x) & (lanes.end - lanes.step)) == 0;
  ESTOC_NO_UNROLL
  for (int other = distance; other < lanes.end && is_first; other += distance) {
    ESTOC_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = combine(totals[i], shared.values[i][threadIdx.x + other]);
  }
  __syncthreads();
}

}  // namespace estoc::detail

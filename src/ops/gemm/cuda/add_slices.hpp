// The kernel that adds the partial sums of K slices, in a fixed order, and applies the epilogue.
#pragma once

#include <estoc/kernel/common/params.hpp>
#include <estoc/tile/launch.hpp>

namespace estoc::detail {

struct SliceSums {
  static constexpr int unroll = 8;  // The slices whose loads a thread has in flight together.

  const void* partials = nullptr;  // Packed, as [slice][batch][row][column].
  int slices = 0;
  std::uint32_t elements = 0;  // Of one slice.
  FastDivisor<std::uint32_t> rows;
  FastDivisor<std::uint32_t> columns;
  KLanes lanes;
  EpilogueParams epilogue;
};

/// `type` is that of the partial sums. `shape` gives the grid, which may be of any size, the stream and PDL.
void add_slices(const SliceSums& sums, DType type, Launch shape);

}  // namespace estoc::detail

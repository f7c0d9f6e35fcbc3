// The kernel that adds the partial sums of K slices, in a fixed order, and applies the epilogue.
#pragma once

#include <estoc/kernel/common/params.hpp>
#include <estoc/tile/launch.hpp>

namespace estoc::detail {

struct Slices {
  static constexpr int unroll = 8;  // The slices whose loads a thread has in flight together.

  const void* partials = nullptr;  // Packed, as [slice][element].
  int slices = 0;
  std::uint32_t elements = 0;
  KLanes lanes;

  /// With enough lanes that each has one round of loads, unless the elements alone fill any GPU.
  static Slices of(const void* partials, int slices, std::int64_t elements);
};

/// Their elements are packed, as [batch][row][column].
struct SliceSums : Slices {
  FastDivisor<std::uint32_t> rows;
  FastDivisor<std::uint32_t> columns;
  EpilogueParams epilogue;
};

/// `type` is that of the partial sums. `shape` gives the grid, which may be of any size, the stream and PDL.
void add_slices(const SliceSums& sums, DType type, Launch shape);

}  // namespace estoc::detail

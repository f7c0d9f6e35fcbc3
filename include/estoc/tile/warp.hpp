#pragma once

#include <estoc/arch/arch.hpp>

namespace estoc {

inline constexpr int warp_threads = 32;
inline constexpr int warpgroup_warps = 4;
inline constexpr int warpgroup_threads = warpgroup_warps * warp_threads;

/// In a one-dimensional block.
ESTOC_DEVICE int lane_index() { return static_cast<int>(threadIdx.x % warp_threads); }

/// In a one-dimensional block; the whole warp must call it. The shuffle tells the compiler that the lanes agree, so
/// what is computed from the index stays in uniform registers.
ESTOC_DEVICE int warp_index() { return __shfl_sync(~0U, static_cast<int>(threadIdx.x / warp_threads), 0); }

}  // namespace estoc

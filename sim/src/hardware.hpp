// The limits and address patterns that all the simulated cards share.
#pragma once

#include <cstdint>

namespace estoc::sim::detail {

constexpr int warp_size = 32;
constexpr int warps_per_warpgroup = 4;
constexpr std::uint32_t all_lanes = ~0U;
constexpr int named_barriers = 16;

constexpr int max_threads_per_block = 1024;
constexpr int registers_per_multiprocessor = 65536;
constexpr int max_portable_cluster = 8;
constexpr int max_cluster = 16;
constexpr int multiprocessors_per_gpc = 16;

constexpr std::uint64_t global_bytes = std::uint64_t{80} << 30;
constexpr int default_shared_bytes = 48 << 10;
/// The system keeps the first addresses of each block.
constexpr int reserved_shared_bytes = 1 << 10;

/// What swizzles permute, and the least that TMA, wgmma and ldmatrix move.
constexpr int chunk_bytes = 16;

/// A NaN in every floating-point type.
constexpr int poison = 0xFF;

/// `width` is 32, 64 or 128 bytes, or 0 for none.
constexpr std::uint32_t swizzled(std::uint32_t address, std::uint32_t width) {
  return width == 0 ? address : address ^ ((address >> 7) & (width / chunk_bytes - 1)) << 4;
}

}  // namespace estoc::sim::detail

// Extents of up to three dimensions, and the blocks and grids that cover them.
#pragma once

#include <cstdint>

#include <estoc/config.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc {

/// `x` runs fastest over a warp's lanes, so it should be the axis that is contiguous in memory.
struct Extent {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool empty() const { return x == 0 || y == 0 || z == 0; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr std::int64_t volume() const { return x * y * z; }

  ESTOC_HOST_DEVICE constexpr bool operator==(const Extent& other) const {
    return x == other.x && y == other.y && z == other.z;
  }
};

/// The hardware's limits.
inline constexpr Extent largest_block{1024, 1024, 64};
inline constexpr Extent largest_grid{INT32_MAX, 65535, 65535};

/// The number of blocks along each axis that cover `extent`.
ESTOC_HOST_DEVICE constexpr Extent blocks_covering(const Extent& extent, const Extent& block) {
  return {ceil_div(extent.x, block.x), ceil_div(extent.y, block.y), ceil_div(extent.z, block.z)};
}

/// The grid to launch: empty for an empty extent, and cut to the hardware's limits for a huge one, whose remaining
/// blocks `for_each_block` reaches.
constexpr Extent grid_covering(const Extent& extent, const Extent& block) {
  const Extent blocks = blocks_covering(extent, block);
  return {min(blocks.x, largest_grid.x), min(blocks.y, largest_grid.y), min(blocks.z, largest_grid.z)};
}

/// The part of a block that one warp spans: lanes that differ only along an axis can reduce along it by shuffles.
/// The block's extents are powers of two, as those from `choose_block` are.
ESTOC_HOST_DEVICE constexpr Extent warp_span(const Extent& block) {
  const std::int64_t x = min(block.x, 32);
  const std::int64_t y = min(block.y, 32 / x);
  return {x, y, min(block.z, 32 / (x * y))};
}

}  // namespace estoc

// Choosing a block and a grid for work that has one thread per element of an extent of up to three dimensions.
#pragma once

#include <cstdint>
#include <string>

#include <estoc/config.hpp>
#include <estoc/error.hpp>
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

/// A block of at most `max_threads` whose extents are powers of two. It is as large as the extent can fill, and among
/// those within an eighth of the fewest idle threads it is the widest along x, then y, for coalesced access.
constexpr Extent choose_block(const Extent& extent, int max_threads = 256) {
  if (extent.x < 0 || extent.y < 0 || extent.z < 0 || max_threads < 1 || max_threads > 1024) {
    throw Error(Error::Kind::value, "choose_block: extent is " + std::to_string(extent.x) + "x" +
                                        std::to_string(extent.y) + "x" + std::to_string(extent.z) +
                                        " and max_threads is " + std::to_string(max_threads) +
                                        ", but extents must not be negative and a block has 1 to 1024 threads");
  }
  if (extent.empty()) return {};

  const auto widest = [](std::int64_t length, std::int64_t limit) {
    return std::int64_t{1} << floor_log2(2 * min(length, limit) - 1);
  };
  const Extent most{widest(extent.x, largest_block.x), widest(extent.y, largest_block.y),
                    widest(extent.z, largest_block.z)};
  const std::int64_t threads = min(std::int64_t{1} << floor_log2(max_threads), most.volume());
  const auto for_each_shape = [&](auto visit) {
    const auto padding = [](std::int64_t length, std::int64_t step) {
      return static_cast<double>(ceil_div(length, step)) * static_cast<double>(step) / static_cast<double>(length);
    };
    for (std::int64_t x = 1; x <= min(most.x, threads); x *= 2) {
      for (std::int64_t y = 1; y <= min(most.y, threads / x); y *= 2) {
        const std::int64_t z = threads / (x * y);
        if (z <= most.z) visit(Extent{x, y, z}, padding(extent.x, x) * padding(extent.y, y) * padding(extent.z, z));
      }
    }
  };
  double least = 8;  // No axis is padded to twice its length.
  for_each_shape([&](const Extent& /*shape*/, double padding) { least = min(least, padding); });
  Extent block;
  for_each_shape([&](const Extent& shape, double padding) {
    if (padding <= least * 1.125) block = shape;
  });
  return block;
}

}  // namespace estoc

// Choosing a block and a grid for work that has one thread per element of an extent of up to three dimensions.
// A kernel that needs only `Extent` can include tile/device/geometry.hpp.
#pragma once

#include <cstdint>
#include <string>

#include <estoc/error.hpp>
#include <estoc/numeric/arithmetic.hpp>
#include <estoc/tile/device/geometry.hpp>

namespace estoc {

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

// Launch geometry and block swizzles.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>
#include <ostream>
#include <random>
#include <set>
#include <tuple>
#include <vector>

#include <estoc/tile/block_swizzle.hpp>
#include <estoc/tile/geometry.hpp>

namespace estoc {

std::ostream& operator<<(std::ostream& out, const Extent& extent) {
  return out << extent.x << 'x' << extent.y << 'x' << extent.z;
}

namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Geometry, ThinExtentsGetThinBlocks) {
  EXPECT_EQ(choose_block({1 << 20}), (Extent{256, 1, 1}));
  EXPECT_EQ(choose_block({1, 1 << 20}), (Extent{1, 256, 1}));
  EXPECT_EQ(choose_block({1, 1, 1 << 20}), (Extent{1, 1, 64}));
  EXPECT_EQ(choose_block({3, 1 << 20}), (Extent{1, 256, 1}));
  EXPECT_EQ(choose_block({4, 1 << 20}), (Extent{4, 64, 1}));
}

TEST(Geometry, FlatExtentsGetFlatBlocks) {
  EXPECT_EQ(choose_block({4096, 4096}), (Extent{256, 1, 1}));
  EXPECT_EQ(choose_block({16, 1, 4096}), (Extent{16, 1, 16}));
  EXPECT_EQ(choose_block({1, 32, 4096}, 1024), (Extent{1, 32, 32}));
}

TEST(Geometry, TinyExtentsGetOneSmallBlock) {
  EXPECT_EQ(choose_block({}), Extent{});
  EXPECT_EQ(choose_block({3, 2, 1}), (Extent{4, 2, 1}));
  EXPECT_EQ(grid_covering({3, 2, 1}, {4, 2, 1}), Extent{});
  EXPECT_EQ(choose_block({1000, 1000}, 1), Extent{});
}

TEST(Geometry, EmptyExtentsGetAnEmptyGrid) {
  for (const Extent& extent : {Extent{0, 5, 5}, Extent{5, 0, 5}, Extent{5, 5, 0}}) {
    EXPECT_FALSE(choose_block(extent).empty());
    EXPECT_TRUE(grid_covering(extent, choose_block(extent)).empty());
  }
}

TEST(Geometry, HugeExtentsGetTheLargestGrid) {
  for (const std::int64_t length : {std::int64_t{1} << 42, INT64_MAX}) {
    const Extent extent{length, length, length};
    EXPECT_EQ(choose_block(extent), (Extent{256, 1, 1}));
    EXPECT_EQ(grid_covering(extent, choose_block(extent)), largest_grid);
  }
  EXPECT_EQ(grid_covering({1, 65535 * 4, 65535 * 2 + 1}, {1, 4, 2}), (Extent{1, 65535, 65535}));
  EXPECT_EQ(blocks_covering({1, 65535 * 4, 65535 * 2 + 1}, {1, 4, 2}), (Extent{1, 65535, 65536}));
}

TEST(Geometry, RefusesBadArguments) {
  EXPECT_THAT([] { choose_block({4, -1}); }, ThrowsMessage<Error>(HasSubstr("extent is 4x-1x1")));
  EXPECT_THAT([] { choose_block({4}, 0); }, ThrowsMessage<Error>(HasSubstr("max_threads is 0")));
  EXPECT_THAT([] { choose_block({4}, 1025); }, ThrowsMessage<Error>(HasSubstr("1 to 1024 threads")));
}

double threads_launched(const Extent& extent, const Extent& block) {
  return static_cast<double>(blocks_covering(extent, block).volume() * block.volume());
}

TEST(Geometry, BlocksAreLegalAndWasteLittle) {
  std::mt19937 random(1);
  const auto length = [&] { return static_cast<std::int64_t>(1 + random() % (1U << random() % 13)); };
  for (int trial = 0; trial < 2000; ++trial) {
    const Extent extent{length(), length(), length()};
    const int limit = static_cast<int>(1 + random() % 1024);
    const Extent block = choose_block(extent, limit);
    SCOPED_TRACE(testing::Message() << extent << " in " << block << " of at most " << limit);
    ASSERT_TRUE(is_power_of_two(block.x) && is_power_of_two(block.y) && is_power_of_two(block.z));
    ASSERT_TRUE(block.volume() <= limit && block.z <= largest_block.z);

    const Extent grid = grid_covering(extent, block);
    ASSERT_TRUE(grid.x * block.x >= extent.x && grid.y * block.y >= extent.y && grid.z * block.z >= extent.z);
    ASSERT_TRUE((grid.x - 1) * block.x < extent.x && (grid.y - 1) * block.y < extent.y &&
                (grid.z - 1) * block.z < extent.z);
    for (std::int64_t z = 1; z <= std::min(block.volume(), largest_block.z) && z < 2 * extent.z; z *= 2) {
      for (std::int64_t y = 1; y * z <= block.volume() && y < 2 * extent.y; y *= 2) {
        const Extent rival{block.volume() / (y * z), y, z};
        if (rival.x >= 2 * extent.x) continue;
        ASSERT_LE(threads_launched(extent, block), 1.12501 * threads_launched(extent, rival)) << rival;
      }
    }
  }
}

TEST(Geometry, WarpSpanIsWhatTheFirstWarpCovers) {
  for (std::int64_t x = 1; x <= 1024; x *= 2) {
    for (std::int64_t y = 1; x * y <= 1024; y *= 2) {
      for (std::int64_t z = 1; x * y * z <= 1024 && z <= 64; z *= 2) {
        Extent covered;
        for (std::int64_t lane = 0; lane < std::min<std::int64_t>(32, x * y * z); ++lane) {
          covered = {std::max(covered.x, lane % x + 1), std::max(covered.y, lane / x % y + 1), lane / (x * y) + 1};
        }
        ASSERT_EQ(warp_span({x, y, z}), covered) << Extent{x, y, z};
      }
    }
  }
}

template <class Order>
bool hits_each_tile_once(const Order& order, int rows, int columns, int batches = 1) {
  std::set<std::tuple<int, int, int>> hit;
  for (std::uint32_t index = 0; index < order.size(); ++index) {
    const TileIndex tile = order(index);
    if (tile.row < 0 || tile.column < 0 || tile.batch < 0) return false;
    if (tile.row >= rows || tile.column >= columns || tile.batch >= batches) return false;
    if (!hit.emplace(tile.row, tile.column, tile.batch).second) return false;
  }
  return static_cast<int>(hit.size()) == rows * columns * batches;
}

TEST(BlockSwizzle, HitsEachTileOnce) {
  for (int rows = 0; rows <= 13; ++rows) {
    for (int columns = 0; columns <= 9; ++columns) {
      SCOPED_TRACE(testing::Message() << rows << 'x' << columns);
      const LinearSwizzle linear(rows, columns);
      ASSERT_TRUE(hits_each_tile_once(linear, rows, columns));
      ASSERT_TRUE(hits_each_tile_once(BatchedSwizzle(linear, 2), rows, columns, 2));
      for (int height = 1; height <= rows + 2; ++height) {
        const BandedSwizzle banded(rows, columns, height);
        ASSERT_TRUE(hits_each_tile_once(banded, rows, columns)) << "in bands of " << height;
        for (const int batches : {0, 1, 3}) {
          ASSERT_TRUE(hits_each_tile_once(BatchedSwizzle(banded, batches), rows, columns, batches));
        }
      }
    }
  }
}

TEST(BlockSwizzle, BandsGoDownThenAcrossAndTurnRound) {
  const BandedSwizzle order(3, 3, 2);
  std::vector<int> visits;
  for (std::uint32_t index = 0; index < order.size(); ++index) {
    visits.push_back(10 * order(index).row + order(index).column);
  }
  EXPECT_THAT(visits, testing::ElementsAre(0, 10, 1, 11, 2, 12, 22, 21, 20));
}

TEST(BlockSwizzle, ReachesTheLastOfTheMostTiles) {
  const LinearSwizzle linear(46341, 46340);
  EXPECT_EQ(linear(linear.size() - 1).row, 46340);
  EXPECT_EQ(linear(linear.size() - 1).column, 46339);
  const BandedSwizzle banded(INT32_MAX, 1, 1000);
  EXPECT_EQ(banded(banded.size() - 1).row, INT32_MAX - 1);
}

TEST(BlockSwizzle, RefusesBadArguments) {
  EXPECT_THAT([] { LinearSwizzle(-1, 2); }, ThrowsMessage<Error>(HasSubstr("-1x2 tiles")));
  EXPECT_THAT([] { BandedSwizzle(1 << 16, 1 << 15, 8); }, ThrowsMessage<Error>(HasSubstr("2^31 - 1")));
  EXPECT_THAT([] { BandedSwizzle(4, 4, 0); }, ThrowsMessage<Error>(HasSubstr("height is 0")));
  EXPECT_THAT([] { BatchedSwizzle(LinearSwizzle(1 << 15, 1 << 15), 2); }, ThrowsMessage<Error>(HasSubstr("2^31 - 1")));
}

}  // namespace
}  // namespace estoc

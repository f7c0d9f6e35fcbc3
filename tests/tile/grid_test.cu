#include <estoc/tile/grid.hpp>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

/// The last count is of visits outside the extent.
__global__ void count_visits(Extent extent, bool by_block, int* counts) {
  const auto visit = [&](std::int64_t x, std::int64_t y, std::int64_t z) {
    const bool is_inside = x < extent.x && y < extent.y && z < extent.z;
    atomicAdd(&counts[is_inside ? x + extent.x * (y + extent.y * z) : extent.volume()], 1);
  };
  by_block ? for_each_block(extent, visit) : for_each_index(extent, visit);
}

void expect_visits(const Extent& extent, const Launch& shape, bool by_block, int each) {
  std::vector<int> expected(extent.volume() + 1);
  const DeviceArray<int> counts(expected);
  launch(count_visits, shape, extent, by_block, counts.data());
  check(finish_or_exit());
  std::fill(expected.begin(), expected.end() - 1, each);
  EXPECT_EQ(counts.read(), expected) << extent.x << 'x' << extent.y << 'x' << extent.z;
}

TEST(Grid, ACoveringLaunchReachesEachIndexOnce) {
  for (const Extent& extent : {Extent{}, Extent{1001}, Extent{3, 301}, Extent{1, 1, 130}, Extent{37, 5, 3},
                               Extent{0, 4, 4}, Extent{4, 4, 0}}) {
    expect_visits(extent, launch_covering(extent), false, 1);
  }
}

TEST(Grid, AGridOfAnySizeReachesEachIndexOnce) {
  for (const dim3 grid : {dim3{1}, dim3{2, 3, 2}, dim3{11, 1, 5}}) {
    expect_visits({37, 13, 9}, {.grid = grid, .block = {4, 2, 2}}, false, 1);
  }
}

TEST(Grid, AGridOfAnySizeReachesEachBlockOnce) {
  for (const dim3 grid : {dim3{1}, dim3{2, 3, 2}, dim3{11, 1, 5}}) {
    expect_visits({7, 5, 3}, {.grid = grid, .block = 3}, true, 3);
  }
}

TEST(Grid, ReachesBeyondTheHardwareLimit) {
  const Extent extent{1, largest_grid.y + 10};
  const Launch shape = launch_covering(extent, nullptr, 1);
  ASSERT_EQ(shape.grid.y, largest_grid.y);
  expect_visits(extent, shape, false, 1);
}

}  // namespace
}  // namespace estoc::test

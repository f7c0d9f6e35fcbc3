// Tensors, matrices and partitions, whose arithmetic also runs on the host.
#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include <estoc/tile/global_matrix.hpp>
#include <estoc/tile/partition.hpp>
#include <estoc/tile/tensor.hpp>

namespace estoc {
namespace {

template <class Tile>
void expect_views_to_agree() {
  Tile tensor{};
  const auto turned = transposed(tensor);
  const auto odd_columns = composed<tiler(16, Layout{16, 2})>(tensor);
  for (int row = 0; row < 16; ++row) {
    for (int column = 0; column < 32; ++column) {
      const int* element = &tensor(row, column);
      ASSERT_EQ(element - tensor.elements, Tile::layout(row, column));
      ASSERT_EQ(&tensor(row + 16 * column), element);
      ASSERT_EQ(&turned(column, row), element);
      ASSERT_EQ(&odd_columns(row, column / 2), &tensor(row, column / 2 * 2));
      const auto tile = tile_of<4, 16>(tensor, row / 4, column / 16);
      ASSERT_EQ(&tile(row % 4, column % 16), element);
      ASSERT_EQ((&tile_of<2, 2>(transposed(tile), column % 16 / 2, row % 4 / 2)(column % 2, row % 2)), element);
    }
  }
}

TEST(Tensor, ViewsReachTheSameElements) {
  expect_views_to_agree<Tensor<int, column_major(16, 32)>>();
  expect_views_to_agree<Tensor<int, Layout{{16, 32}, {36, 1}}>>();
  expect_views_to_agree<const Tensor<int, SwizzledLayout{Swizzle{3, 2, 3}, row_major(16, 32)}>>();
  expect_views_to_agree<Tensor<int, blocked_product(row_major(8, 8), column_major(2, 4))>>();
}

TEST(GlobalMatrix, TilesCoverEachElementOnce) {
  std::vector<int> memory(2 * 21 * 40);
  // Its rows run backwards, and its columns skip.
  const GlobalMatrix<int> matrix{&memory[20 * 80], 21, 37, -80, 2};
  const Extent tiles = matrix.tiles(8, 16);
  ASSERT_TRUE(tiles == (Extent{3, 3, 1}));
  // One more row and column of tiles, which must be empty.
  for (int index = 0; index < 4 * 4 * 4; ++index) {
    const auto tile = tile_of<8, 16>(matrix, index / 16, index / 4 % 4);
    const auto quarter = transposed(tile_of<4, 8>(tile, index / 2 % 2, index % 2));
    for (int i = 0; i < 8 * 4; ++i) {
      if (quarter.contains(i / 4, i % 4)) ++quarter(i / 4, i % 4);
    }
  }
  for (int offset = 0; offset < 21 * 80; ++offset) ASSERT_EQ(memory[offset], offset % 2 == 0 && offset % 80 < 74);
  EXPECT_EQ(&transposed(matrix)(36, 20), &memory[72]);
}

TEST(GlobalMatrix, ExtentsAre64Bit) {
  const int one = 1;
  const GlobalMatrix<const int> broadcast{&one, (std::int64_t{1} << 40) + 3, 5, 0, 0};
  EXPECT_EQ(broadcast.tiles(8, 8).y, (std::int64_t{1} << 37) + 1);
  EXPECT_EQ((tile_of<8, 8>(broadcast, 0, 0).valid_rows), 8);
  EXPECT_EQ((tile_of<8, 8>(broadcast, std::int64_t{1} << 37, 0).valid_rows), 3);
  EXPECT_EQ((tile_of<8, 8>(broadcast, std::int64_t{1} << 38, 0).valid_rows), 0);
}

template <int Rows, int Columns, Layout Threads, Layout Values>
void expect_owners() {
  using Owners = Partition<Rows, Columns, Threads, Values>;
  ASSERT_EQ(Owners::threads * Owners::count, Rows * Columns);
  const std::int64_t patch_rows = size(Values.mode(0));
  const std::int64_t patch_columns = size(Values.mode(1));
  const std::int64_t thread_rows = size(Threads.mode(0));
  const std::int64_t thread_columns = size(Threads.mode(1));
  for (int row = 0; row < Rows; ++row) {
    for (int column = 0; column < Columns; ++column) {
      const std::int64_t thread = Threads(row / patch_rows % thread_rows, column / patch_columns % thread_columns);
      const std::int64_t repeat = row / patch_rows / thread_rows * (Columns / patch_columns / thread_columns) +
                                  column / patch_columns / thread_columns;
      const std::int64_t value = Values(row % patch_rows, column % patch_columns) + size(Values) * repeat;
      ASSERT_EQ(Owners::row(thread, value), row);
      ASSERT_EQ(Owners::column(thread, value), column);
      ASSERT_EQ(Owners::layout(thread, value), row + Rows * column);
    }
  }
}

TEST(Partition, GivesEachThreadItsPatches) {
  expect_owners<1, 1, row_major(1, 1), row_major(1, 1)>();
  expect_owners<16, 64, row_major(4, 8), row_major(1, 4)>();
  expect_owners<64, 8, column_major(8, 4), column_major(4, 2)>();
  expect_owners<12, 90, row_major(3, 5), column_major(2, 3)>();
  expect_owners<64, 64, blocked_product(column_major(8, 4), row_major(2, 4)), row_major(2, 2)>();
}

}  // namespace
}  // namespace estoc

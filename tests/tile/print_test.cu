#include <estoc/layout/swizzle.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/global_matrix.hpp>
#include <estoc/tile/print.hpp>
#include <estoc/tile/tensor.hpp>

#include <algorithm>
#include <sstream>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

using Swizzled = SharedTile<f16, 8, 128>;

__global__ void print_each(GlobalMatrix<const float> matrix) {
  if (threadIdx.x != 37) return;
  print_layout<Accumulator<8>::layout>();
  print_layout<Swizzled::layout>();
  Tensor<bf16, row_major(2, 2)> tensor;
  for (int i = 0; i < 4; ++i) tensor.elements[i] = bf16(i - 0.5F);
  print_tile(transposed(tensor));
  print_tile(tile_of<2, 2>(matrix, 0, 0));
  print_fragment(Accumulator<8, std::int32_t>{{10, 11, 12, 13}});
}

TEST(Print, ShowsLayoutsTilesAndFragments) {
  const DeviceArray<float> memory(std::vector<float>{1.25, -3});
  testing::internal::CaptureStdout();
  run(print_each, {.block = 64}, GlobalMatrix<const float>{memory.data(), 1, 2});
  check(cudaDeviceSynchronize());
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "((4,8),(2,2,1)):((32,1),(16,8,128))\n" +
                                                        to_string(Swizzled::layout) +
                                                        "\n"
                                                        "     -0.5      1.5\n"
                                                        "      0.5      2.5\n"
                                                        "     1.25       -3\n"
                                                        "        .        .\n"
                                                        "thread 37, value 0: (1, 2) = 10\n"
                                                        "thread 37, value 1: (1, 3) = 11\n"
                                                        "thread 37, value 2: (9, 2) = 12\n"
                                                        "thread 37, value 3: (9, 3) = 13\n");
}

__global__ void print_large_numbers() {
  print_tile(Tensor<std::int64_t, row_major(1, 2)>{{}, {123'456'789, -9'007'199'254'740'993}});
  print_tile(Tensor<float, Layout{3, 1}>{{}, {1'234'567, 1'234'567.5, -0.0F}});
  print_tile(Tensor<std::uint64_t, row_major(1, 1)>{{}, {~std::uint64_t{0}}});
  print_fragment(Accumulator<8, std::int32_t>{{16'777'217}});
}

TEST(Print, ShowsEveryDigitOfAWholeNumberAndAVectorAsAColumn) {
  testing::internal::CaptureStdout();
  run(print_large_numbers, {.block = 1});
  check(cudaDeviceSynchronize());
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            " 123456789 -9007199254740993\n"
            "  1234567\n"
            " 1.23457e+06\n"
            "       -0\n"
            " 18446744073709551615\n"
            "thread 0, value 0: (0, 0) = 16777217\n"
            "thread 0, value 1: (0, 1) = 0\n"
            "thread 0, value 2: (8, 0) = 0\n"
            "thread 0, value 3: (8, 1) = 0\n");
}

/// Every type holds these exactly, and no two rows or columns of a tile are alike.
ESTOC_HOST_DEVICE int element_at(int row, int k) { return (row * 37 + k * 11 + row * k) % 127; }

template <class T>
__global__ void print_operands() {
  auto& tile = arch::shared_memory<SharedTile<T, 64, 64 / sizeof(T)>>();
  for (int row = lane_index(); row < tile.rows; row += warp_threads) {
    for (int k = 0; k < tile.columns; ++k) tile(row, k) = static_cast<T>(static_cast<float>(element_at(row, k)));
  }
  __syncthreads();
  print_fragment(load_fragment_a(tile, 0, 0));
  print_fragment(load_fragment_b<32>(tile, 0, 0));
  print_fragment(load_register_operand(tile));
}

template <class T>
void expect_places_of_operands() {
  testing::internal::CaptureStdout();
  run(print_operands<T>, {.block = 32, .shared_bytes = 64 * 64});
  check(cudaDeviceSynchronize());
  std::istringstream printed(testing::internal::GetCapturedStdout());
  int count = 0;
  for (std::string line; std::getline(printed, line); ++count) {
    std::ranges::replace_if(
        line, [](char c) { return c < '0' || c > '9'; }, ' ');
    int thread = 0;
    int index = 0;
    int row = 0;
    int k = 0;
    int value = -1;
    std::istringstream(line) >> thread >> index >> row >> k >> value;
    ASSERT_EQ(value, element_at(row, k)) << line;
  }
  EXPECT_EQ(count, (16 + 32 + 2 * 16) * mma_depth_of<T>);
}

TEST(Print, ShowsWhereAnOperandsValuesCameFrom) {
  expect_places_of_operands<bf16>();
  expect_places_of_operands<std::int8_t>();
  expect_places_of_operands<tf32>();
}

}  // namespace
}  // namespace estoc::test

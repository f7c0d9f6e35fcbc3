#include <estoc/layout/swizzle.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/global_matrix.hpp>
#include <estoc/tile/print.hpp>
#include <estoc/tile/tensor.hpp>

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

}  // namespace
}  // namespace estoc::test

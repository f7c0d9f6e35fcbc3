// Each macro turns on one mistake, which must fail to compile. With none, the file compiles.
#include <estoc/tile/launch.hpp>
#include <estoc/tile/print.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/tiled_copy.hpp>
#include <estoc/tile/warp_mma.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc {

using Owners = Partition<32, 32, row_major(16, 8), row_major(1, 4)>;
using Square = SharedTile<bf16, 64, 64>;

template <class Tile, class Threads = Owners>
ESTOC_DEVICE void fill(GlobalMatrix<const float> matrix) {
  copy_tile<Threads, 4>(arch::shared_memory<Tile>(), tile_of<32, 32>(matrix, 0, 0));
}

template <int Columns, class Tile, arch::Major Major = arch::Major::k>
ESTOC_DEVICE void multiply() {
  Accumulator<Columns> sum;
  const MmaOperand<Tile, Major> operand(arch::shared_memory<Tile>());
  start_product(sum, operand, operand, false);
}

__global__ void kernel([[maybe_unused]] GlobalMatrix<const float> matrix) {
#if defined(BAD_COMPOSITION)
  composed<Layout{48, 1}>(arch::shared_memory<Tensor<float, row_major(32, 32)>>());
#elif defined(UNDIVIDED_TILE)
  fill<Tensor<float, row_major(32, 32)>, Partition<32, 32, row_major(12, 8), row_major(1, 4)>>(matrix);
#elif defined(ILLEGAL_WGMMA_WIDTH)
  multiply<100, SharedTile<bf16, 128, 64>>();
#elif defined(ILLEGAL_WGMMA_DEPTH)
  multiply<64, SharedTile<bf16, 24, 64>, arch::Major::mn>();
#elif defined(WGMMA_BEYOND_ITS_TILE)
  multiply<128, SharedTile<bf16, 64, 64>>();
#elif defined(FRAGMENT_FOR_WGMMA)
  auto& tile = arch::shared_memory<SharedTile<bf16, 64, 16>>();
  Accumulator<64> acc;
  start_product(acc, load_fragment_a(tile, 0, 0), MmaOperand(tile), false);
#elif defined(DESCRIPTOR_FOR_MMA)
  const MmaOperand operand(arch::shared_memory<Square>());
  Accumulator<64> acc;
  add_product(acc, operand, operand);
#elif defined(TEMPORARY_FOR_WGMMA)
  Accumulator<64> acc;
  start_product(acc, to_register_operand<bf16>(acc), MmaOperand(arch::shared_memory<Square>()), false);
#elif defined(TRANSPOSE_AS_ITS_TILE)
  const MmaOperand<Square> operand(transposed(arch::shared_memory<Square>()));
#elif defined(TRANSPOSE_FOR_MMA)
  load_fragment_a(transposed(arch::shared_memory<Square>()), 0, 0);
#elif defined(FORGOTTEN_MAJOR)
  Accumulator<64> acc;
  start_product(acc, MmaOperand(arch::shared_memory<Square>()),
                MmaOperand(arch::shared_memory<SharedTile<bf16, 64, 128>>()), false);
#elif defined(PLAIN_TENSOR_FOR_WGMMA)
  const MmaOperand operand(arch::shared_memory<Tensor<bf16, row_major(64, 64)>>());
#elif defined(STRIDED_VIEW_FOR_WGMMA)
  auto every_other_row = composed<Layout{{64, 64}, {2, 128}}>(arch::shared_memory<SharedTile<bf16, 128, 64>>());
  const MmaOperand<decltype(every_other_row)> operand(every_other_row);
#elif defined(PRINTED_MATRIX)
  print_tile(matrix);
#elif defined(MISALIGNED_VECTOR)
  fill<Tensor<float, Layout{{32, 32}, {33, 1}}>>(matrix);
#elif defined(VECTOR_SPLIT_BY_SWIZZLE)
  fill<Tensor<float, SwizzledLayout{Swizzle{5, 0, 5}, row_major(32, 32)}>>(matrix);
#elif defined(VECTOR_SPLIT_BY_THREADS)
  fill<Tensor<float, row_major(32, 32)>, Partition<32, 32, row_major(16, 8), row_major(1, 2)>>(matrix);
#else
  fill<Tensor<float, Layout{{32, 32}, {36, 1}}>>(matrix);
  multiply<128, SharedTile<bf16, 128, 64>>();
#endif
}

struct Storage {
#if defined(TOO_MUCH_SHARED_MEMORY)
  SharedTile<bf16, 256, 64> stages[8];
#else
  SharedTile<bf16, 256, 64> stages[7];
#endif
};

void start(GlobalMatrix<const float> matrix) {
  launch(kernel, {.block = 128, .shared_bytes = shared_bytes_of<Storage>()}, matrix);
#if defined(MISSING_ARGUMENT)
  launch(kernel, {.block = 128});
#endif
}

}  // namespace estoc

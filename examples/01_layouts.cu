// Layouts say where elements lie, and which thread owns which. Here they drive a kernel that scales a matrix.
#include <estoc/layout/banks.hpp>
#include <estoc/tile/grid.hpp>
#include <estoc/tile/tiled_copy.hpp>

#include "example.hpp"

using namespace estoc;

namespace {

// A layout is a function from coordinates to offsets.
constexpr Layout matrix = row_major(8, 32);
static_assert(matrix == Layout{{8, 32}, {32, 1}} && matrix(2, 5) == 69);

// Dividing it gives (within a tile, over the tiles): element (1, 2) of tile (1, 3) is element (5, 26).
constexpr Layout tiled = zipped_divide(matrix, tiler(4, 8));
static_assert(tiled({1, 2}, {1, 3}) == matrix(5, 26));

// A partition holds a layout too, from (thread, value) to an element. 4x8 threads each take 1x4 elements, twice.
using Warp = Partition<8, 32, row_major(4, 8), row_major(1, 4)>;
static_assert(Warp::count == 8 && Warp::row(9, 4) == 5 && Warp::column(9, 4) == 4);

// Composing the two gives the offsets that each thread touches, and the compiler can count their bank conflicts.
constexpr Layout offsets = compose(matrix, Warp::layout);
static_assert(bank_conflicts(offsets, {.element_bits = 32, .vector = 4}).ways == 1);

void print_layouts() {
  std::printf("matrix  %s\n", to_string(matrix).c_str());
  std::printf("tiled   %s\n", to_string(tiled).c_str());
  std::printf("offsets %s\n", to_string(coalesce_modes(offsets)).c_str());
  constexpr Layout owner_of_offset = right_inverse(offsets);
  for (int row = 0; row < Warp::rows; ++row) {
    for (int column = 0; column < Warp::columns; ++column) {
      std::printf("%3d", static_cast<int>(owner_of_offset(matrix(row, column)) % Warp::threads));
    }
    std::printf("\n");
  }
}

using Block = Partition<16, 256, row_major(4, 64), row_major(1, 4)>;

__global__ void __launch_bounds__(Block::threads)
    scale_kernel(GlobalMatrix<const float> in, GlobalMatrix<float> out, float factor) {
  for_each_block(in.tiles(Block::rows, Block::columns), [&](std::int64_t x, std::int64_t y, std::int64_t /*z*/) {
    Fragment<float, Block> mine;
    load_fragment<4>(mine, tile_of<Block::rows, Block::columns>(in, y, x));
    for (float& value : mine.values) value *= factor;
    store_fragment<4>(tile_of<Block::rows, Block::columns>(out, y, x), mine);
  });
}

void scale(GlobalMatrix<const float> in, GlobalMatrix<float> out, float factor, cudaStream_t stream = nullptr) {
  const Extent grid = grid_covering({in.columns, in.rows}, {Block::columns, Block::rows});
  launch(scale_kernel, {.grid = to_dim3(grid), .block = Block::threads, .stream = stream}, in, out, factor);
}

void check(example::Matrix<float>&& in, example::Matrix<float>&& out) {
  in.fill(1);
  scale(in.view(), out.view(), 2);
  out.check([&](std::int64_t row, std::int64_t column) { return example::Expected{2 * in(row, column)}; });
}

void bench() {
  constexpr int size = 8192;
  example::Matrix<float> in(size, size);
  const example::Matrix<float> out(size, size);
  in.fill(1);
  const double time = example::microseconds(
      1, 8, [&](int /*variant*/, int /*turn*/, cudaStream_t stream) { scale(in.view(), out.view(), 2, stream); })[0];
  std::printf("8192x8192: %.1f us, %.0f GB/s\n", time, 2e-3 * sizeof(float) * size * size / time);
}

}  // namespace

int main(int argc, char** argv) {
  const auto check_all = [] {
    print_layouts();
    check({37, 531}, {37, 531});
    check({37, 531, 1}, {37, 531, 1});  // Packed rows of an odd length are misaligned.
  };
  return example::run(argc, argv, check_all, bench);
}

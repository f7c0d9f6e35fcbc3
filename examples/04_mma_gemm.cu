// D = A @ W^T in BF16 with mma.sync. cp.async fills a ring of stages, some steps ahead of the warps that multiply.
#include <estoc/tile/block_swizzle.hpp>
#include <estoc/tile/launch.hpp>
#include <estoc/tile/tiled_copy.hpp>
#include <estoc/tile/warp_mma.hpp>

#include "gemm_problem.hpp"

using namespace estoc;
using example::Input;
using example::Output;

namespace {

constexpr int side = 128;  // Of a block's tile of D.
constexpr int depth = 64;
constexpr int stages = 3;

// 2x2 warps each sum 64x64 elements, as four strips of 16 rows.
constexpr int warp_side = 64;
constexpr int threads = 4 * warp_threads;
using Sum = Accumulator<warp_side>;
constexpr int strips = warp_side / Sum::rows;
constexpr Layout warp_rows{{2, 2}, {1, 0}};
constexpr Layout warp_columns{{2, 2}, {0, 1}};

using Tile = SharedTile<bf16, side, depth>;
using Loader = Partition<side, depth, row_major(16, 8), row_major(1, 8)>;

struct Storage {
  Tile a[stages];
  Tile w[stages];
};

__global__ void __launch_bounds__(threads) gemm_kernel(Input a, Input w, Output d, BandedSwizzle order) {
  Storage& shared = arch::shared_memory<Storage>();
  const TileIndex tile = order(blockIdx.x);
  const int warp_row = at<warp_rows>(warp_index());
  const int warp_column = at<warp_columns>(warp_index());
  const int steps = static_cast<int>(ceil_div(a.columns, depth));

  // A step past the end commits an empty group, so that every wait counts the same.
  const auto start_loading = [&](int step) {
    if (step < steps) {
      copy_tile_async<Loader, 8>(shared.a[step % stages], tile_of<side, depth>(a, tile.row, step));
      copy_tile_async<Loader, 8>(shared.w[step % stages], tile_of<side, depth>(w, tile.column, step));
    }
    arch::copy_async_commit();
  };
  for (int step = 0; step < stages - 1; ++step) start_loading(step);

  Sum sums[strips] = {};
  for (int step = 0; step < steps; ++step) {
    arch::copy_async_wait<stages - 2>();
    // Every thread's part of this stage has landed, and every warp has left the stage that is filled next.
    __syncthreads();
    start_loading(step + stages - 1);

    ESTOC_UNROLL
    for (int k = 0; k < depth; k += mma_depth) {
      const auto b = load_fragment_b<warp_side>(shared.w[step % stages], warp_column * warp_side, k);
      ESTOC_UNROLL
      for (int strip = 0; strip < strips; ++strip) {
        const int row = warp_row * warp_side + strip * Sum::rows;
        add_product(sums[strip], load_fragment_a(shared.a[step % stages], row, k), b);
      }
    }
  }

  const auto mine = tile_of<warp_side, warp_side>(tile_of<side, side>(d, tile.row, tile.column), warp_row, warp_column);
  ESTOC_UNROLL
  for (int strip = 0; strip < strips; ++strip) {
    store_fragment<2>(tile_of<Sum::rows, warp_side>(mine, strip, 0), sums[strip]);
  }
}

void gemm(Input a, Input w, Output d, cudaStream_t stream) {
  const Extent tiles = d.tiles(side, side);
  const BandedSwizzle order(tiles.y, tiles.x, 16);
  const Launch shape{
      .grid = order.size(), .block = threads, .shared_bytes = shared_bytes_of<Storage>(), .stream = stream};
  launch(gemm_kernel, shape, a, w, d, order);
}

void check_all() {
  example::GemmProblem(1, 1, 1).check(gemm);
  example::GemmProblem(150, 203, 333).check(gemm);
  example::GemmProblem(150, 203, 333, 1).check(gemm);
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, check_all, [] { example::bench_gemm(gemm); });
}

// D = A @ W^T in BF16 on Hopper. Each block stays resident and takes tile after tile: one thread loads stages by TMA,
// and two warpgroups multiply them with wgmma. Two blocks, one above the other, share each load of W.
#include <estoc/tile/block_swizzle.hpp>
#include <estoc/tile/launch.hpp>
#include <estoc/tile/pipeline.hpp>
#include <estoc/tile/staged_store.hpp>
#include <estoc/tile/tensor_map.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

#include "gemm_problem.hpp"

using namespace estoc;

namespace {

constexpr int tile_m = 128;
constexpr int tile_n = 256;
constexpr int depth = 64;
constexpr int stages = 4;
constexpr int cluster_blocks = 2;
constexpr int consumer_warps = tile_m / wgmma_rows * warpgroup_warps;
constexpr int threads = consumer_warps * warp_threads + warpgroup_threads;

using ATile = SharedTile<bf16, tile_m, depth>;
using WTile = SharedTile<bf16, tile_n, depth>;
using Sum = Accumulator<tile_n>;
using Store = StagedStore<64, 2>;
using Ring = Pipeline<stages, consumer_warps, cluster_blocks>;

struct Storage {
  ATile a[stages];
  WTile w[stages];
  Store stores[consumer_warps];
  Ring pipeline;
};

struct Parameters {
  arch::TensorMap a, w, d;
  BandedSwizzle order;  // Of the clusters' tiles.
  int steps;
};

/// Calls `visit(row, column)` with the corner of each of this block's tiles of D.
template <class Visit>
ESTOC_DEVICE void for_each_tile(const BandedSwizzle& order, Visit visit) {
  for (unsigned index = blockIdx.x / cluster_blocks; index < order.size(); index += gridDim.x / cluster_blocks) {
    const TileIndex tile = order(index);
    visit((tile.row * cluster_blocks + arch::cluster_rank()) * tile_m, tile.column * tile_n);
  }
}

ESTOC_DEVICE void produce(const Parameters& parameters, Storage& shared) {
  Ring::Producer pipeline(shared.pipeline);
  const Multicast<cluster_blocks> both{arch::cluster_rank(), 0b11};
  for_each_tile(parameters.order, [&](int row, int column) {
    for (int step = 0; step < parameters.steps; ++step) {
      const int stage = pipeline.acquire();
      arch::Barrier& landed = pipeline.expect_bytes(stage, ATile::bytes + WTile::bytes);
      load_tile(shared.a[stage], parameters.a, {.column = step * depth, .row = row}, landed);
      load_tile(shared.w[stage], parameters.w, {.column = step * depth, .row = column}, landed, both);
    }
  });
  pipeline.finish();
}

ESTOC_DEVICE void consume(const Parameters& parameters, Storage& shared, int warp) {
  Ring::Consumer pipeline(shared.pipeline);
  const MmaOperand<ATile> a(shared.a[0], warp / warpgroup_warps * wgmma_rows);
  const MmaOperand<WTile> w(shared.w[0]);
  Sum sum;
  for_each_tile(parameters.order, [&](int row, int column) {
    // One product is always queued behind the running one, so each stage is released a step late.
    int previous = 0;
    ESTOC_NO_UNROLL
    for (int step = 0; step < parameters.steps; ++step) {
      const int stage = pipeline.wait();
      start_product(sum, a.moved_by(sizeof(ATile), stage), w.moved_by(sizeof(WTile), stage), step > 0);
      wait_for_products<1>();
      if (step > 0) pipeline.release(previous);
      previous = stage;
    }
    finish_product(sum);
    pipeline.release(previous);
    shared.stores[warp].store<bf16>(parameters.d, {.column = column, .row = row + warp * Sum::rows}, sum);
  });
  shared.stores[warp].finish();
}

__global__ void __launch_bounds__(threads, 1) gemm_kernel(const __grid_constant__ Parameters parameters) {
  Storage& shared = arch::shared_memory<Storage>();
  const int warp = warp_index();
  shared.pipeline.initialize();
  arch::wait_for_previous_kernel();
  if (warp < consumer_warps) {
    arch::grow_registers<232>();
    consume(parameters, shared, warp);
  } else {
    arch::shrink_registers<40>();
    if (warp == consumer_warps && arch::elect_one()) produce(parameters, shared);
  }
}

/// TMA needs rows that are contiguous and aligned to 16 bytes, and `make_tensor_map` refuses any that are not aligned.
arch::TensorMap map_of(example::Input matrix, Box box) {
  return make_tensor_map({matrix.data, matrix.rows, matrix.columns, matrix.row_stride}, box);
}

void gemm(example::Input a, example::Input w, example::Output d, cudaStream_t stream) {
  if (d.columns % 8 != 0) throw Error(Error::Kind::value, "N must be a multiple of 8: TMA stores whole 16 bytes");
  constexpr int cluster_rows = cluster_blocks * tile_m;
  const Extent tiles = d.tiles(cluster_rows, tile_n);
  const Parameters parameters{.a = map_of(a, ATile::box()),
                              .w = map_of(w, WTile::box(cluster_blocks)),
                              .d = map_of(d, Store::Slice::box()),
                              .order = BandedSwizzle(tiles.y, tiles.x, 2048 / cluster_rows),
                              .steps = static_cast<int>(ceil_div(a.columns, depth))};
  Launch shape{.block = threads,
               .cluster = cluster_blocks,
               .shared_bytes = shared_bytes_of<Storage>(),
               .stream = stream,
               .dependent = true};
  shape.grid = cluster_blocks * estoc::min(parameters.order.size(), active_clusters(gemm_kernel, shape));
  launch(gemm_kernel, shape, parameters);
}

void check_all() {
  example::GemmProblem(1, 8, 1).check(gemm);
  example::GemmProblem(601, 520, 333).check(gemm);
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, check_all, [] { example::bench_gemm(gemm); });
}

// The shortest Hopper GEMM, D = A @ W^T in BF16, with the name that CuTe or CUTLASS has for each part. It is not tuned:
// hopper_gemm.cu is.
#include <estoc/tile/grid.hpp>
#include <estoc/tile/launch.hpp>
#include <estoc/tile/pipeline.hpp>
#include <estoc/tile/tensor_map.hpp>
#include <estoc/tile/tiled_copy.hpp>
#include <estoc/tile/tma_copy.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

#include "gemm_problem.hpp"

using namespace estoc;

namespace {

using ATile = SharedTile<bf16, 64, 64>;  // tile_to_shape(GMMA::Layout_K_SW128_Atom<T>{}, shape)
using WTile = SharedTile<bf16, 128, 64>;
using Ring = Pipeline<3, warpgroup_warps>;  // PipelineTmaAsync<3>

struct Storage {  // SharedStorage
  ATile a[3];
  WTile w[3];
  Ring ring;
};

__global__ void gemm_kernel(const __grid_constant__ arch::TensorMap a, const __grid_constant__ arch::TensorMap w,
                            GlobalMatrix<bf16> d, int depth) {
  Storage& shared = arch::shared_memory<Storage>();
  const int m = static_cast<int>(blockIdx.y);
  const int n = static_cast<int>(blockIdx.x);
  shared.ring.initialize();

  if (warp_index() < warpgroup_warps) {
    Ring::Consumer consumer(shared.ring);  // PipelineState
    Accumulator<WTile::rows> acc;          // partition_fragment_C
    for (int k = 0; k < depth; k += ATile::columns) {
      const int stage = consumer.wait();  // consumer_wait
      // warpgroup_arrive, gemm and warpgroup_commit_batch, on the descriptors of make_fragment_A and make_fragment_B
      start_product(acc, MmaOperand(shared.a[stage]), MmaOperand(shared.w[stage]), k > 0);
      finish_product(acc);      // warpgroup_wait<0>, warpgroup_fence_operand
      consumer.release(stage);  // consumer_release
    }
    // local_tile, partition_C, and a copy with a predicate
    store_fragment<2>(tile_of<16, WTile::rows>(d, m * warpgroup_warps + warp_index(), n), acc);
  } else if (arch::elect_one()) {          // elect_one_sync
    Ring::Producer producer(shared.ring);  // make_producer_start_state
    for (int k = 0; k < depth; k += ATile::columns) {
      const int stage = producer.acquire();  // producer_acquire
      arch::Barrier& full = producer.expect_bytes(stage, ATile::bytes + WTile::bytes);
      load_tile(shared.a[stage], a, {.column = k, .row = m * ATile::rows}, full);  // copy(tma.with(full), ...)
      load_tile(shared.w[stage], w, {.column = k, .row = n * WTile::rows}, full);
    }
  }
}

void gemm(example::Input a, example::Input w, example::Output d, cudaStream_t stream) {
  const auto a_map = make_tensor_map({a.data, a.rows, a.columns, a.row_stride}, ATile::box());  // make_tma_copy
  const auto w_map = make_tensor_map({w.data, w.rows, w.columns, w.row_stride}, WTile::box());
  const Launch shape{.grid = to_dim3(d.tiles(ATile::rows, WTile::rows)),
                     .block = warpgroup_threads + warp_threads,
                     .shared_bytes = shared_bytes_of<Storage>(),
                     .stream = stream};
  launch(gemm_kernel, shape, a_map, w_map, d, static_cast<int>(a.columns));
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(
      argc, argv, [] { example::GemmProblem(131, 203, 333).check(gemm); }, [] { example::bench_gemm(gemm); });
}

// The strided GEMM: tiles of operands in any order and at any alignment, read where they lie, on sm_80 and later. CTAs
// are persistent, and their pipeline runs on from one tile into the next, so a short K still streams.
#pragma once

#include <estoc/kernel/common/chunks.hpp>
#include <estoc/kernel/gemm/strided/epilogue.hpp>
#include <estoc/kernel/gemm/strided/loader.hpp>
#include <estoc/kernel/gemm/strided/products.hpp>

namespace estoc::detail {

template <class Shared>
class StridedLoader;

/// A CTA's shared memory, and the types that follow from its configuration. A kernel that is not quite a GEMM gives
/// its own patch, and derives from this to name its own `Params` and `Loader`.
template <class Spec, template <class, int, int> class PatchOf = OutputPatch>
struct StridedGemmShared {
  using Params = StridedGemmParams;
  using Loader = StridedLoader<StridedGemmShared>;
  static constexpr StridedGemmConfig config = Spec::config;
  static constexpr int warp_m = config.warp_m, warp_n = config.warp_n, warps_m = config.tile_m / warp_m;
  /// As the products take it: mma.sync takes all but f64 as bits.
  using Element = std::conditional_t<size_of(config.type) == 2, std::uint16_t,
                                     std::conditional_t<config.tf32, std::uint32_t, ElementType<config.type>>>;
  using Value = AccumulatorValue<config.type>;
  using Patch = PatchOf<Value, warp_n == 16 ? warp_m : 16, estoc::min(warp_n, warp_threads)>;

  ESTOC_DEVICE static int warp_row() { return static_cast<int>(threadIdx.x / warp_threads % warps_m) * warp_m; }
  ESTOC_DEVICE static int warp_column() { return static_cast<int>(threadIdx.x / warp_threads / warps_m) * warp_n; }

  struct Stage {
    Panel<Element, config.tile_m, config.tile_k, !config.uses_fp32_units()> a;
    Panel<Element, config.tile_n, config.tile_k, !config.uses_fp32_units()> b;
  } stages[config.stages];
  Patch patches[config.warps()];
};

/// Walks through the K tiles of all of a CTA's tiles, ahead of the products.
template <class Shared>
class StridedLoader {
  static constexpr StridedGemmConfig config = Shared::config;
  static constexpr int tile_m = config.tile_m, tile_n = config.tile_n, tile_k = config.tile_k;
  using Stage = typename Shared::Stage;

 public:
  ESTOC_DEVICE StridedLoader(const StridedGemmParams& params, Shared& /*shared*/) : params_(params) { start_tile(); }

  /// Commits one group of copies, which is empty once all the tiles are loaded.
  ESTOC_DEVICE void load_next(Stage& stage) {
    if (depth_left_ > 0) {
      const int depth = estoc::min(depth_left_, tile_k);
      a_.load(stage.a, params_.a, params_.a_walk, depth);
      // All the SMs would otherwise queue for the same few lines of L2.
      const bool holds_b = params_.b_is_one_tile && number_ >= Shared::config.stages * gridDim.x;
      if (!holds_b) b_.load(stage.b, params_.b, params_.b_walk, depth);
      depth_left_ -= tile_k;
      if (depth_left_ <= 0 && (number_ += gridDim.x) < params_.rasterization.size()) start_tile();
    }
    arch::copy_async_commit();
  }

 private:
  ESTOC_DEVICE void start_tile() {
    const TileIndex index = params_.rasterization(number_);
    const KSlices::Part part = params_.slices.part_for(index.batch);
    a_.start(params_.a, part.batch, index.row * tile_m, part.first_k);
    b_.start(params_.b, part.batch, index.column * tile_n, part.first_k);
    depth_left_ = part.end_k - part.first_k;
  }

  const StridedGemmParams& params_;
  std::uint32_t number_ = blockIdx.x;
  int depth_left_ = 0;
  PanelLoader<decltype(Stage::a), config.threads()> a_;
  PanelLoader<decltype(Stage::b), config.threads()> b_;
};

/// Patch by patch, in a loop, so that the epilogue is compiled once.
template <class Shared, class Products>
ESTOC_DEVICE void store_patches(const typename Shared::Params& params, const Products& products, const Place& place,
                                typename Shared::Patch& patch) {
  using Patch = typename Shared::Patch;
  constexpr int across = Shared::warp_n / Patch::columns;
  constexpr int count = across * Shared::warp_m / Patch::rows;
  ESTOC_NO_UNROLL
  for (int index = 0; index < count; ++index) {
    with_constant<count>(index, [&]<class Which>(Which) {
      products.template spill<Which::value / across * Patch::rows, Which::value % across * Patch::columns>(patch);
    });
    Place own = place.moved_by(index % across * Patch::columns);
    own.corner.row += index / across * Patch::rows;
    patch.store(params, own);
  }
}

template <class Shared>
__global__ void __launch_bounds__(Shared::config.threads(), Shared::config.ctas_per_sm)
    strided_gemm(const __grid_constant__ typename Shared::Params params) {
  constexpr StridedGemmConfig config = Shared::config;
  using Products = std::conditional_t<config.uses_fp32_units(), Fp32Products<Shared>, MmaProducts<Shared>>;
  Shared& shared = arch::held_in_register(arch::shared_memory<Shared>());
  typename Shared::Loader loader(params, shared);
  if (params.starts_next_early) arch::allow_next_kernel();
  arch::wait_for_previous_kernel();

  int stage = 0;
  int lead = config.stages - 1;  // The turns that only load, to fill the pipeline.
  for (std::uint32_t number = blockIdx.x; number < params.rasterization.size(); number += gridDim.x) {
    const TileIndex index = params.rasterization(number);
    const Place place{{index.column * config.tile_n + Shared::warp_column(),
                       index.row * config.tile_m + Shared::warp_row(), index.batch},
                      params.a.extent,
                      params.b.extent};
    const KSlices::Part part = params.slices.part_for(index.batch);
    const bool busy = place.holds(0, 0);
    Products products;
    ESTOC_NO_UNROLL
    for (int depth_left = part.end_k - part.first_k; depth_left > 0;) {
      arch::copy_async_wait<config.stages - 2>();
      __syncthreads();
      loader.load_next(shared.stages[stage]);
      stage = stage + 1 == config.stages ? 0 : stage + 1;
      if (lead > 0) {
        --lead;
        continue;
      }
      const int depth = busy ? estoc::min(depth_left, config.tile_k) : 0;
      // mma.sync's steps are so short that they must overlap. Those of the FP32 units would not fit in the cache.
      if (!config.uses_fp32_units() && depth == config.tile_k) {
        ESTOC_UNROLL
        for (int k = 0; k < config.tile_k; k += config.step_depth()) products.add(params, shared.stages[stage], k);
      } else {
        ESTOC_NO_UNROLL
        for (int k = 0; k < depth; k += config.step_depth()) products.add(params, shared.stages[stage], k);
      }
      depth_left -= config.tile_k;
    }
    if (busy) store_patches<Shared>(params, products, place, shared.patches[threadIdx.x / warp_threads]);
  }
}

}  // namespace estoc::detail

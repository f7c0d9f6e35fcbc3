// The GEMM for sm_80 and later, and for f32 and f64 on any card. Blocks are persistent, and all their warps do the
// same: load a ring of stages by cp.async, multiply, and store from registers. Batches and groups are numbered alike.
#pragma once

#include <estoc/kernel/sm80_gemm_params.hpp>
#include <estoc/kernel/sm80_loader.hpp>
#include <estoc/kernel/sm80_products.hpp>
#include <estoc/tile/block_scales.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

template <class Spec>
struct Sm80GemmShared {
  static constexpr Sm80GemmConfig config = Spec::config;
  static constexpr int words = Sm80GemmConfig::depth_bytes / 2;
  static constexpr int scale_slots = config.block_k() / Sm80GemmConfig::scale_depth;

  template <int Extent, arch::Major Major>
  using Tile = std::conditional_t<Major == arch::Major::k, SharedTile<std::uint16_t, Extent, words>,
                                  SharedTile<std::uint16_t, config.block_k(), Extent * size_of(config.a) / 2>>;
  struct Stage {
    Tile<config.tile_m, config.a_major> a;
    Tile<config.tile_n, config.b_major> b;
  };
  /// Those of the tile's rows, and then of its columns.
  using Scales = StagedScales<config.tile_m + config.tile_n, 1>;

  Stage stages[config.stages];
  Scales scales[config.scaled ? config.stages : 1][config.scaled ? scale_slots : 1];
};

/// One thread's part in one tile.
template <class Spec>
class Sm80Tile {
  static constexpr Sm80GemmConfig config = Spec::config;
  using Shared = Sm80GemmShared<Spec>;
  using Product = Sm80Product<Spec>;
  using Sum = Accumulator<config.warp_n(), SumValue<config.a>>;
  static constexpr int count = config.warp_m() / Sum::rows;
  static constexpr int stages = config.stages;
  static constexpr int threads = config.threads();
  static constexpr int block_k = config.block_k();
  static constexpr int element_bytes = size_of(config.a);
  static constexpr int tile_m = config.tile_m;
  static constexpr int tile_n = config.tile_n;
  static constexpr int scale_depth = Sm80GemmConfig::scale_depth;
  static constexpr bool scaled = config.scaled;
  static_assert(!scaled || threads >= tile_m + tile_n, "a thread gathers one row's or column's scales");
  static constexpr int steps = Sm80GemmConfig::depth_bytes / Product::step_bytes;
  /// The fragments of each step are read under the products of the one before, even from the next stage.
  static constexpr bool reads_ahead = std::is_same_v<Product, TensorCoreProduct<Spec>> && !scaled;
  using Stage = typename Shared::Stage;

 public:
  // Blocks start at multiples of `block_k`, which keeps their loads aligned, wherever a group starts.
  ESTOC_DEVICE Sm80Tile(const Sm80GemmParams& params, const GroupTile& tile, Shared& shared)
      : params_(params),
        tile_(tile),
        shared_(shared),
        loading_k_(tile.first_k / block_k * block_k),
        a_(shared.stages, shared.stages[0].a, params.a, tile.group, tile.row, tile.row_end, loading_k_),
        b_(shared.stages, shared.stages[0].b, params.b, tile.group, first_column(), params.columns, loading_k_),
        product_(shared.stages[0], warp_row(), warp_column()) {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      sums_[i].clear();
      if constexpr (scaled) partials_[i].clear();
    }
  }

  ESTOC_DEVICE void multiply() {
    if (tile_.first_k >= tile_.end_k) return;
    ESTOC_NO_UNROLL
    for (; loading_stage_ < stages - 1; ++loading_stage_) {
      load_share<1>(0, begin_loading());
      end_loading();
    }
    await_stage();
    const auto more = [&] { return multiplying_k() < tile_.end_k; };
    if constexpr (reads_ahead) {
      typename Product::Fragments fragments[2];
      product_.read(fragments[0], bytes_of(0), 0);
      ESTOC_NO_UNROLL
      while (more()) {
        const bool whole = begin_loading();
        ESTOC_UNROLL
        for (int step = 0; step < steps; ++step) {
          if (step == steps - 1) next_stage();
          product_.read(fragments[(step + 1) % 2], bytes_of(stage_), (step + 1) % steps * Product::step_bytes);
          if (step < steps - 1) load_share<steps - 1>(step, whole);
          Product::add(sums_, fragments[step % 2]);
        }
      }
    } else {
      ESTOC_NO_UNROLL
      for (; more(); next_stage()) multiply_stage(begin_loading());
    }
    __syncthreads();  // Before the stages are used again.
    if constexpr (std::is_same_v<Product, FloatOuterProduct>) Product::arrange(sums_, bytes_of(0));
  }

  ESTOC_DEVICE void store() {
    using All = Chunks<Sum, count>;
    const auto place_of = [&](int index) {
      return Place{{first_column() + warp_column() + index % All::per_sum * All::width,
                    tile_.row + warp_row() + index / All::per_sum * Sum::rows, tile_.group},
                   tile_.row_end,
                   params_.columns};
    };
    if constexpr (config.widens) {
      ESTOC_UNROLL
      for (int i = 0; i < count * Sum::count; ++i) sums_[i / Sum::count].values[i % Sum::count] *= Product::shortfall;
    }
    const Epilogue& epilogue = params_.epilogue;
    if (!epilogue.plain) {
      Finisher<Sum, count> finisher;
      finisher.load_terms(epilogue, place_of);
      finisher.finish(epilogue, sums_, place_of);
    }
    All::for_each(sums_, [&](int index, const auto& chunk) { epilogue.d.store(chunk, place_of(index)); });
  }

 private:
  static constexpr int warps_m = config.warps_m;

  ESTOC_DEVICE static int warp_row() {
    return static_cast<int>(threadIdx.x / warp_threads % warps_m) * count * Sum::rows;
  }
  ESTOC_DEVICE static int warp_column() {
    return static_cast<int>(threadIdx.x / warp_threads / warps_m) * Sum::columns;
  }
  [[nodiscard]] ESTOC_DEVICE int first_column() const { return tile_.column * tile_n; }
  [[nodiscard]] ESTOC_DEVICE int multiplying_k() const { return loading_k_ - (stages - 1) * block_k; }
  [[nodiscard]] ESTOC_DEVICE std::byte* bytes_of(int stage) const {
    return reinterpret_cast<std::byte*>(shared_.stages + stage);
  }

  /// Returns true if the block is whole, and is left to `load_share`.
  ESTOC_DEVICE bool begin_loading() {
    const int begin = estoc::max(tile_.first_k - loading_k_, 0);
    const int end = tile_.end_k - loading_k_;
    if constexpr (scaled) load_scales();
    if (begin == 0 && end >= block_k) return true;
    if (end > 0) {
      a_.load_part(bytes_of(loading_stage_), begin, estoc::min(end, block_k));
      b_.load_part(bytes_of(loading_stage_), begin, estoc::min(end, block_k));
    }
    return false;
  }

  template <int Shares>
  ESTOC_DEVICE void load_share(int index, bool whole) {
    a_.template load_share<Shares>(bytes_of(loading_stage_), index, whole);
    b_.template load_share<Shares>(bytes_of(loading_stage_), index, whole);
  }

  ESTOC_DEVICE void end_loading() {
    arch::copy_async_commit();
    a_.next_block();
    b_.next_block();
    loading_k_ += block_k;
  }

  ESTOC_DEVICE static void await_stage() {
    arch::copy_async_wait<stages - 2>();
    __syncthreads();
  }

  ESTOC_DEVICE void next_stage() {
    end_loading();
    await_stage();
    loading_stage_ = stage_;
    stage_ = stage_ + 1 == stages ? 0 : stage_ + 1;
  }

  ESTOC_DEVICE void load_scales() const {
    const auto thread = static_cast<int>(threadIdx.x);
    if (thread >= tile_m + tile_n) return;
    const ScaleSource& source = thread < tile_m ? params_.a_scales : params_.b_scales;
    const float* const first =
        source.first_scale(tile_.group, thread + (thread < tile_m ? tile_.row : first_column() - tile_m));
    ESTOC_NO_UNROLL
    for (int depth = 0; depth < block_k && loading_k_ + depth < tile_.end_k; depth += params_.scale_depth) {
      arch::copy_async<sizeof(float)>(shared_.scales[loading_stage_][depth / scale_depth].values + thread,
                                      first + source.k.offset((loading_k_ + depth) / scale_depth));
    }
  }

  ESTOC_DEVICE void multiply_stage(bool whole) {
    const auto add = [&](int step) {
      product_.add(scaled ? partials_ : sums_, bytes_of(stage_), step * Product::step_bytes);
    };
    if constexpr (config.uses_fp32_units()) {
      load_share<1>(0, whole);
      // Unrolled, it would not fit in the instruction cache.
      ESTOC_NO_UNROLL
      for (int step = 0; step < steps; ++step) add(step);
    } else {
      ESTOC_UNROLL
      for (int step = 0; step < steps; ++step) {
        add(step);
        if (step == 0) load_share<1>(0, whole);
        if constexpr (scaled)
          add_if_scales_end(stage_, multiplying_k(), (step + 1) * Product::step_bytes / element_bytes);
      }
    }
  }

  ESTOC_DEVICE void add_if_scales_end(int stage, int k, int depth) {
    if (depth % scale_depth != 0 || (depth & (params_.scale_depth - 1)) != 0) return;
    // Outside the group the products are zeros, but the scales could be anything.
    const int start = depth - params_.scale_depth;
    if (k + start >= tile_.end_k || k + depth <= tile_.first_k) return;
    const auto& scales = shared_.scales[stage][start / scale_depth];
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      ThreadScales<Sum>(scales, warp_row() + i * Sum::rows, scales, tile_m + warp_column())
          .add_scaled(sums_[i], partials_[i]);
      partials_[i].clear();
    }
  }

  const Sm80GemmParams& params_;
  const GroupTile& tile_;
  Shared& shared_;
  int stage_ = 0;
  int loading_stage_ = 0;
  int loading_k_;
  Sm80Loader<decltype(Stage::a), config.a_major, threads, element_bytes> a_;
  Sm80Loader<decltype(Stage::b), config.b_major, threads, element_bytes> b_;
  Product product_;
  Sum sums_[count];
  Sum partials_[count];  // Not yet scaled.
};

template <class Spec>
__global__ void __launch_bounds__(Spec::config.threads(), Spec::config.blocks_per_sm)
    sm80_gemm(const __grid_constant__ Sm80GemmParams params) {
  auto& shared = arch::held_in_register(arch::shared_memory<Sm80GemmShared<Spec>>());
  GroupTiles tiles(params.grid);
  GroupTile tile;
  for (std::uint32_t number = blockIdx.x; tiles.find(number, tile); number += gridDim.x) {
    if (tile.row >= tile.row_end) continue;
    Sm80Tile<Spec> work(params, tile, shared);
    work.multiply();
    work.store();
  }
}

}  // namespace estoc::detail

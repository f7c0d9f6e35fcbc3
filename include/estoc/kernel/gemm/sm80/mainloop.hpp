// The mainloop of the GEMM for sm_80: a multistage pipeline that every thread both fills, by cp.async, and drains.
#pragma once

#include <estoc/kernel/common/group_tiles.hpp>
#include <estoc/kernel/gemm/block_scales.hpp>
#include <estoc/kernel/gemm/sm80/loader.hpp>
#include <estoc/kernel/gemm/sm80/products.hpp>

namespace estoc::detail {

/// One thread's pass over one tile's K.
template <class Shared>
class MultistageMainloop {
  static constexpr Sm80GemmConfig config = Shared::config;
  using Product = Sm80Product<Shared>;
  using Acc = typename Shared::Acc;
  static constexpr int count = Shared::accs;
  static constexpr int stages = config.stages;
  static constexpr int threads = config.threads();
  static constexpr int tile_m = config.tile_m;
  static constexpr int tile_n = config.tile_n;
  static constexpr int tile_k = config.tile_k();
  static constexpr int scale_depth = Sm80GemmConfig::scale_depth;
  static constexpr bool scaled = config.scaled;
  static_assert(!scaled || threads >= tile_m + tile_n, "a thread gathers one row's or column's scales");
  static constexpr int steps = tile_k / Product::step_depth;
  /// Each step's fragments are read while the step before is multiplied, even if they lie in the next stage.
  static constexpr bool reads_ahead = std::is_same_v<Product, TensorCoreProduct<Shared>> && !scaled;

 public:
  // K tiles start at multiples of `tile_k`, which keeps their loads aligned, wherever a group starts.
  ESTOC_DEVICE MultistageMainloop(const Sm80GemmParams& params, const GroupTile& tile, Shared& shared,
                                  Acc (&acc)[count])
      : params_(params),
        tile_(tile),
        shared_(shared),
        loading_k_(tile.first_k / tile_k * tile_k),
        a_(params.a, tile.group, tile.row, tile.row_end, loading_k_),
        b_(params.b, tile.group, first_column(), params.columns, loading_k_),
        product_(Shared::warp_row(), Shared::warp_column()),
        acc_(acc) {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      acc_[i].clear();
      if constexpr (scaled) block_acc_[i].clear();
    }
  }

  ESTOC_DEVICE void run() {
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
      product_.read(fragments[0], shared_.stages[0], 0);
      ESTOC_NO_UNROLL
      while (more()) {
        const bool whole = begin_loading();
        ESTOC_UNROLL
        for (int step = 0; step < steps; ++step) {
          if (step == steps - 1) next_stage();
          product_.read(fragments[(step + 1) % 2], shared_.stages[stage_], (step + 1) % steps * Product::step_depth);
          if (step < steps - 1) load_share<steps - 1>(step, whole);
          Product::add(acc_, fragments[step % 2]);
        }
      }
    } else {
      ESTOC_NO_UNROLL
      for (; more(); next_stage()) multiply_stage(begin_loading());
    }
    __syncthreads();  // Before the stages are used again.
    if constexpr (std::is_same_v<Product, FloatOuterProduct<Shared>>) Product::arrange(acc_, shared_.stages);
    if constexpr (config.widens) {
      ESTOC_UNROLL
      for (int i = 0; i < count * Acc::count; ++i) acc_[i / Acc::count].values[i % Acc::count] *= Product::shortfall;
    }
  }

 private:
  [[nodiscard]] ESTOC_DEVICE int first_column() const { return tile_.column * tile_n; }
  [[nodiscard]] ESTOC_DEVICE int multiplying_k() const { return loading_k_ - (stages - 1) * tile_k; }

  /// Loads a K tile that is cut short. For a whole one it returns true, and leaves the loads to `load_share`.
  ESTOC_DEVICE bool begin_loading() {
    const int begin = estoc::max(tile_.first_k - loading_k_, 0);
    const int end = tile_.end_k - loading_k_;
    if constexpr (scaled) load_scales();
    if (begin == 0 && end >= tile_k) return true;
    if (end > 0) {
      a_.load_part(shared_.stages[loading_stage_].a, begin, estoc::min(end, tile_k));
      b_.load_part(shared_.stages[loading_stage_].b, begin, estoc::min(end, tile_k));
    }
    return false;
  }

  template <int Shares>
  ESTOC_DEVICE void load_share(int index, bool whole) {
    a_.template load_share<Shares>(shared_.stages[loading_stage_].a, index, whole);
    b_.template load_share<Shares>(shared_.stages[loading_stage_].b, index, whole);
  }

  ESTOC_DEVICE void end_loading() {
    arch::copy_async_commit();
    a_.next_k_tile();
    b_.next_k_tile();
    loading_k_ += tile_k;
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
        first_scale(source, tile_.group, thread + (thread < tile_m ? tile_.row : first_column() - tile_m));
    ESTOC_NO_UNROLL
    for (int depth = 0; depth < tile_k && loading_k_ + depth < tile_.end_k; depth += params_.scale_depth) {
      arch::copy_async<sizeof(float)>(shared_.scales[loading_stage_][depth / scale_depth].values + thread,
                                      first + source.k.offset((loading_k_ + depth) / scale_depth));
    }
  }

  ESTOC_DEVICE void multiply_stage(bool whole) {
    const auto add = [&](int step) {
      product_.add(scaled ? block_acc_ : acc_, shared_.stages[stage_], step * Product::step_depth);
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
        if constexpr (scaled) promote_if_scales_end(stage_, multiplying_k(), (step + 1) * Product::step_depth);
      }
    }
  }

  ESTOC_DEVICE void promote_if_scales_end(int stage, int k, int depth) {
    if (depth % scale_depth != 0 || (depth & (params_.scale_depth - 1)) != 0) return;
    // Outside the group the products are zeros, but the scales could be anything.
    const int start = depth - params_.scale_depth;
    if (k + start >= tile_.end_k || k + depth <= tile_.first_k) return;
    const auto& scales = shared_.scales[stage][start / scale_depth];
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      ThreadScales<Acc>(scales, Shared::warp_row() + i * Acc::rows, scales, tile_m + Shared::warp_column())
          .promote(acc_[i], block_acc_[i]);
      block_acc_[i].clear();
    }
  }

  const Sm80GemmParams& params_;
  const GroupTile& tile_;
  Shared& shared_;
  int stage_ = 0;
  int loading_stage_ = 0;
  int loading_k_;
  Sm80Loader<typename Shared::ATile, config.a_major, threads> a_;
  Sm80Loader<typename Shared::BTile, config.b_major, threads> b_;
  Product product_;
  Acc (&acc_)[count];
  Acc block_acc_[count];  // Products that await their scales.
};

}  // namespace estoc::detail

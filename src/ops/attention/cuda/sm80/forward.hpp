// Attention's forward pass on mma.sync, for every option and any strides. Keys and values pass through a multistage
// ring that the whole CTA fills by cp.async.
//
// Prompts give each warp rows of its own. A latent head's tile has 16 rows, whose keys and columns the warps share.
#pragma once

#include "ops/attention/cuda/kernels.hpp"
#include "ops/attention/cuda/scheduler.hpp"
#include "ops/attention/cuda/sm80/epilogue.hpp"
#include "ops/attention/cuda/sm80/loader.hpp"
#include "ops/attention/cuda/sm80/products.hpp"
#include "ops/attention/cuda/softmax.hpp"

namespace estoc::detail {

template <class T, class Shape>
class Sm80Attention {
  static constexpr bool latent = Shape::shape.is_latent();
  static constexpr int row_warps = Shape::tile_rows / 16;
  /// Warps that share the output's columns each compute the same scores.
  static constexpr int value_warps = latent ? 2 : 1;
  static constexpr int key_warps = latent ? 2 : 1;
  static constexpr int warp_keys = Shape::step_tokens / key_warps;
  static constexpr int stages = latent ? 2 : 3;

  using QTile = SharedTile<T, Shape::tile_rows, Shape::head_size>;
  using KTile = SharedTile<T, Shape::step_tokens, Shape::head_size>;
  using VTile = SharedTile<T, Shape::step_tokens, Shape::value_size>;
  using Output = Accumulator<Shape::value_size / value_warps>;

 public:
  static constexpr int threads = row_warps * key_warps * value_warps * warp_threads;

  /// It fits the 99 KiB of the smallest cards, and twice into a Hopper SM. To that end the queries pass through the
  /// last stage on their way to registers, unless they are too large for those.
  union Shared {
    struct {
      KTile k[stages];
      std::conditional_t<latent, QTile, VTile[stages]> v;
    } ring;
    PartialResults<key_warps, Shape::tile_rows, Shape::value_size> results;
  };

  ESTOC_DEVICE Sm80Attention(const ForwardParams& params, const TokenTile& tile)
      : params_(params), tile_(tile), steps_(tile.seen.in_steps_of(Shape::step_tokens)) {}

  ESTOC_DEVICE void run() {
    const AttentionProblem& problem = params_.problem;
    o_.clear();
    float value_scale = 0;
    if (steps_.size() > 0) {
      start_queries();
      scale_ = params_.scales.scale * problem.k_scale.of<float>(tile_.sequence, kv_head_);
      value_scale = problem.v_scale.of<float>(tile_.sequence, kv_head_);
      mainloop();
    }
    const auto [factors, lse] = softmax_.finish(key_warp_ == 0 ? problem.sinks : Matrix{}, tile_, rows_);
    scale_rows(o_, {{factors[0] * value_scale, factors[1] * value_scale}});
    shared_.results.template put<false>(key_warp_, first_row_, first_column_, o_, lse);
    shared_.results.merge(shared_.results.items_of(params_, tile_), shared_.results.storer(params_, tile_));
    __syncthreads();
  }

 private:
  using KeyGather = RowGather<Shape::step_tokens, threads>;

  /// The queries' two halves, along their rows, take the last stage's places for keys and for values.
  static constexpr bool splits_queries = QTile::bytes > KTile::bytes;
  using QPart = std::conditional_t<splits_queries, KTile, QTile>;
  static_assert(QTile::bytes <= KTile::bytes + VTile::bytes);

  ESTOC_DEVICE QPart& queries(int part) {
    if constexpr (latent) {
      return shared_.ring.v;
    } else {
      return reinterpret_cast<QPart&>(part == 0 ? shared_.ring.k[stages - 1] : shared_.ring.v[stages - 1]);
    }
  }

  ESTOC_DEVICE void start_queries() {
    using Gather = RowGather<QPart::rows, threads>;
    ESTOC_NO_UNROLL
    for (int part = 0; part < QTile::rows / QPart::rows; ++part) {
      Gather::start(queries(part), params_.q, [&](int pass) {
        const auto [token, head] = params_.tiling.heads.divmod(part * QPart::rows + Gather::row(pass));
        if (static_cast<int>(token) >= tile_.used) return static_cast<std::byte*>(nullptr);
        return params_.q.row(tile_.place.down(static_cast<int>(token)), tile_.first_head + static_cast<int>(head));
      });
    }
  }

  ESTOC_DEVICE FragmentA<T> load_queries(int k) {
    return load_fragment_a(queries(first_row_ / QPart::rows), first_row_ % QPart::rows, k);
  }

  ESTOC_DEVICE void mainloop() {
    int filled = 0;
    int used = 0;
    const auto advance = [](int& stage) { stage = stage + 1 == stages ? 0 : stage + 1; };
    ESTOC_NO_UNROLL
    for (int step = steps_.begin - (stages - 1); step < steps_.end; ++step) {
      // The page table is read before the wait, which hides its latency.
      const int ahead = step + stages - 1;
      Place places[KeyGather::passes];
      ESTOC_UNROLL
      for (int pass = 0; pass < KeyGather::passes; ++pass) {
        const int key = ahead * Shape::step_tokens + KeyGather::row(pass);
        places[pass] = tile_.seen.holds(key) ? tile_.key_place(params_.problem.keys, params_.tiling, key) : Place{-1};
      }
      if (step >= steps_.begin) wait_for(used, step == steps_.begin);
      if (ahead < steps_.end) start_step(filled, places);
      arch::copy_async_commit();
      advance(filled);
      if (step < steps_.begin) continue;
      attend(used, step);
      advance(used);
    }
    arch::copy_async_wait<0>();
    __syncthreads();
  }

  ESTOC_DEVICE void start_step(int stage, const Place (&places)[KeyGather::passes]) {
    const auto start = [&](auto& tile, const HeadRows& array) {
      KeyGather::start(tile, array,
                       [&](int pass) { return places[pass].batch < 0 ? nullptr : array.row(places[pass], kv_head_); });
    };
    start(shared_.ring.k[stage], params_.k);
    if constexpr (!latent) start(shared_.ring.v[stage], params_.v);
  }

  /// After this the stage can be read, and the one before it is free.
  ESTOC_DEVICE void wait_for(int stage, bool is_first) {
    arch::copy_async_wait<stages - 2>();
    KeyGather::widen(shared_.ring.k[stage], params_.k.type);
    if constexpr (!latent) KeyGather::widen(shared_.ring.v[stage], params_.v.type);
    __syncthreads();
    if constexpr (!latent) {
      if (!is_first) return;
      ESTOC_UNROLL
      for (int k = 0; k < Shape::head_size; k += mma_depth) q_[k / mma_depth] = load_queries(k);
      __syncthreads();
    }
  }

  ESTOC_DEVICE void attend(int stage, int step) {
    const int own = key_warp_ * warp_keys;
    const int first_key = step * Shape::step_tokens + own;
    if (first_row_ >= tile_.used * static_cast<int>(params_.tiling.heads.divisor()) || first_key >= tile_.seen.end)
      return;

    auto scores = dot_products<warp_keys>([&](int k) { return latent ? load_queries(k) : q_[k / mma_depth]; },
                                          shared_.ring.k[stage], own);
    const SeenTokens seen = scale_and_mask(
        scores, scale_, params_, tile_, [&] { return rows_; }, first_key,
        tile_.unmasked_steps(Shape::step_tokens).holds(step));
    OnlineSoftmax<false>::rescale(o_, softmax_.update(scores));
    if constexpr (latent) {
      add_weighted_rows(o_, scores, shared_.ring.k[stage], own, first_column_, seen);
    } else {
      add_weighted_rows(o_, scores, shared_.ring.v[stage], own, first_column_, seen);
    }
  }

  const ForwardParams& params_;
  const TokenTile& tile_;
  Span steps_;
  Shared& shared_ = arch::shared_memory<Shared>();
  int warp_ = warp_index();
  int first_row_ = warp_ % row_warps * 16;
  int key_warp_ = warp_ / row_warps % key_warps;
  int first_column_ = value_warps == 1 ? 0 : warp_ / (row_warps * key_warps) * Output::columns;
  int kv_head_ = static_cast<int>(params_.tiling.group.divide(tile_.first_head));
  LaneRows rows_{params_.tiling, first_row_};
  float scale_ = 0;
  OnlineSoftmax<false> softmax_;
  FragmentA<T> q_[Shape::head_size / mma_depth];
  Output o_;
};

template <class Kernel, int StepKeys>
__global__ void __launch_bounds__(Kernel::threads) sm80_attention(const __grid_constant__ ForwardParams params) {
  ForwardScheduler<StepKeys> scheduler(params, warp_index() == 0);
  for (;;) {
    const TokenTile tile = scheduler.next([](const TokenTile& /*guess*/) {});
    arch::allow_next_kernel();
    if (tile.tokens == 0) return;
    Kernel(params, tile).run();
  }
}

template <class T, class Shape>
AttentionInstance<ForwardParams> sm80_instance() {
  using Kernel = Sm80Attention<T, Shape>;
  return AttentionInstance<ForwardParams>::of<sm80_attention<Kernel, Shape::step_tokens>, Kernel>(Shape::shape);
}

template <class T>
std::span<const AttentionInstance<ForwardParams>> sm80_instances() {
  static const AttentionInstance<ForwardParams> all[] = {
      sm80_instance<T, Tiles<64, 64, 128, 64>>(),
      sm80_instance<T, Tiles<128, 128, 128, 64>>(),
      sm80_instance<T, Tiles<256, 256, 64, 32>>(),
      sm80_instance<T, Tiles<576, 512, 16, 32>>(),
  };
  return all;
}

}  // namespace estoc::detail

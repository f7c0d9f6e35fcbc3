// Attention's backward pass on mma.sync, for every option and any strides. It is run twice: once keeping queries, for
// their gradient, and once keeping keys, for theirs and the values'. That computes the scores twice, but no two CTAs
// add to one result, so every run gives the same bits.
#pragma once

#include "ops/attention/cuda/kernels.hpp"
#include "ops/attention/cuda/row_io.hpp"
#include "ops/attention/cuda/scheduler.hpp"
#include "ops/attention/cuda/sm80/loader.hpp"
#include "ops/attention/cuda/sm80/products.hpp"

namespace estoc::detail {

/// Each side has two arrays: Q and dO, or K and V. The firsts' dot products are the scores, and the seconds' are dP.
template <class T, class Shape, Side Own>
class Sm80AttentionBackward {
  static constexpr bool keeps_keys = Own == Side::keys;
  static constexpr int row_warps = Shape::tile_rows / 16;
  /// Warps that share the gradients' columns each compute the same scores.
  static constexpr int column_warps = warpgroup_warps / row_warps;
  static constexpr int step_tokens = Shape::step_tokens;

  using OwnTile = SharedTile<T, Shape::tile_rows, Shape::head_size>;
  using OtherTile = SharedTile<T, step_tokens, Shape::head_size>;
  using Scores = Accumulator<step_tokens>;
  using Gradient = Accumulator<Shape::head_size / column_warps>;

 public:
  static constexpr int threads = warpgroup_threads;

  struct Shared {
    OwnTile own[2];
    OtherTile others[2][2];
    RowTerms row_terms[2][keeps_keys ? step_tokens : Shape::tile_rows];
  };

  ESTOC_DEVICE Sm80AttentionBackward(const BackwardParams& params, const TokenTile& tile)
      : params_(params), tile_(tile) {}

  ESTOC_DEVICE void run() {
    of_firsts_.clear();
    of_seconds_.clear();
    const Span steps = tile_.seen.in_steps_of(step_tokens);
    if (steps.size() > 0) mainloop(steps);
    const float scale = params_.scales.scale;
    scale_rows(of_firsts_, {{scale, scale}});
    const auto store = [&](const HeadRows& array, const Gradient& gradient) {
      store_in_fours(array, rows_.in(array, tile_), first_column_, gradient);
    };
    store(keeps_keys ? params_.d_k : params_.d_q, of_firsts_);
    if constexpr (keeps_keys) store(params_.d_v, of_seconds_);
  }

 private:
  /// A tile of keys meets each of its KV head's query heads in turn.
  struct Step {
    int query_head;
    int index;
  };

  ESTOC_DEVICE void mainloop(Span steps) {
    const auto group = static_cast<int>(params_.tiling.group.divisor());
    const int kv_head = keeps_keys ? tile_.first_head : static_cast<int>(params_.tiling.group.divide(tile_.first_head));
    const int end_head = keeps_keys ? (kv_head + 1) * group : tile_.first_head + 1;
    start_rows(Own, shared_.own, 0, tile_.first_head, tile_.place, {0, tile_.used});
    Step ahead{keeps_keys ? kv_head * group : tile_.first_head, steps.begin};
    Step step{-1, 0};
    ESTOC_NO_UNROLL
    for (int stage = 0; step.query_head < end_head; stage ^= 1) {
      if (step.query_head >= 0) arch::copy_async_wait<0>();
      __syncthreads();
      if (ahead.query_head < end_head) {
        const int first = ahead.index * step_tokens;
        start_rows(other_than(Own), shared_.others[stage], stage, keeps_keys ? ahead.query_head : kv_head,
                   tile_.others.down(first), {tile_.seen.begin - first, tile_.seen.end - first});
      }
      arch::copy_async_commit();
      if (step.query_head >= 0) add_step(stage ^ 1, step);
      step = ahead;
      if (++ahead.index == steps.end) ahead = {ahead.query_head + 1, steps.begin};
    }
    __syncthreads();
  }

  /// Both arrays of a side, from `place` on, with zeros outside `used`.
  template <class Tile>
  ESTOC_DEVICE void start_rows(Side side, Tile (&tiles)[2], int stage, int head, Place place, Span used) {
    using Gather = RowGather<Tile::rows, threads>;
    const auto start = [&](Tile& tile, const HeadRows& array) {
      Gather::start(tile, array, [&](int pass) {
        return used.holds(Gather::row(pass)) ? array.row(place.down(Gather::row(pass)), head) : nullptr;
      });
    };
    start(tiles[0], side == Side::keys ? params_.k : params_.q);
    start(tiles[1], side == Side::keys ? params_.v : params_.d_o);
    const auto row = static_cast<int>(threadIdx.x);
    if (side == Side::keys || row >= Tile::rows) return;
    const HeadRows& terms = params_.row_terms;
    arch::copy_async<sizeof(RowTerms)>(&shared_.row_terms[stage][row],
                                       used.holds(row) ? terms.row(place.down(row), head) : terms.data,
                                       used.holds(row) ? sizeof(RowTerms) : 0);
  }

  ESTOC_DEVICE void add_step(int stage, Step step) {
    const AttentionProblem& problem = params_.problem;
    const auto dots = [&](int array) {
      return dot_products<step_tokens>([&](int k) { return load_fragment_a(shared_.own[array], first_row_, k); },
                                       shared_.others[stage][array], 0);
    };
    const auto terms = [&](int row, int column) {
      return keeps_keys ? shared_.row_terms[stage][column] : shared_.row_terms[0][first_row_ + row];
    };
    Scores p = dots(0);
    Scores d_s = dots(1);
    for_each_element(d_s, [&](float& gradient, int row, int column) { gradient -= terms(row, column).delta; });
    const float softcap = params_.scales.softcap;
    float factor = params_.scales.scale;
    if (softcap > 0) {
      cap_scores(p, params_.scales.scale_over_cap);
      factor = softcap;
      ESTOC_UNROLL
      for (int i = 0; i < Scores::count; ++i) d_s.values[i] *= fmaf(-p.values[i], p.values[i], 1);
    }
    scale_rows(p, {{factor, factor}});

    const int first = step.index * step_tokens;
    if (tile_.used < Shape::tile_rows || !tile_.unmasked_steps(step_tokens).holds(step.index)) {
      hide_outside_band(p, tile_, rows_, first);
    }
    SeenTokens seen;
    if (problem.mask.present()) {
      apply_mask<Own>(p, problem.mask, tile_, rows_, {{step.query_head, step.query_head}}, first);
      seen = SeenTokens(p);
    }
    ESTOC_UNROLL
    for (int i = 0; i < Scores::count; ++i) {
      const bool is_hidden = p.values[i] == hidden_score;
      // Under a huge added mask, lse's rounding alone could take a probability far above 1.
      const float exponent = p.values[i] - terms(p.row(lane_index(), i), p.column(lane_index(), i)).lse;
      p.values[i] = is_hidden ? 0 : approximate_exp(arch::min_or_nan(exponent, 0));
      d_s.values[i] = is_hidden ? 0 : p.values[i] * d_s.values[i];
    }
    add_weighted_rows(of_firsts_, d_s, shared_.others[stage][0], 0, first_column_, seen);
    if constexpr (keeps_keys) add_weighted_rows(of_seconds_, p, shared_.others[stage][1], 0, first_column_, seen);
  }

  const BackwardParams& params_;
  const TokenTile& tile_;
  Shared& shared_ = arch::shared_memory<Shared>();
  int first_row_ = warp_index() % row_warps * 16;
  int first_column_ = column_warps == 1 ? 0 : warp_index() / row_warps * Gradient::columns;
  LaneRows rows_{first_row_};
  Gradient of_firsts_;
  Gradient of_seconds_;
};

template <class Kernel, Side Own, int StepTokens>
__global__ void __launch_bounds__(Kernel::threads)
    sm80_attention_backward(const __grid_constant__ BackwardParams params) {
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  OrderedScheduler<Own, StepTokens> scheduler(params.problem, params.tiling, params.sharing);
  for (;;) {
    const TokenTile tile = scheduler.next();
    if (tile.tokens == 0) return;
    Kernel(params, tile).run();
  }
}

template <class T, class Shape, Side Own>
AttentionInstance<BackwardParams> sm80_backward_pass() {
  using Kernel = Sm80AttentionBackward<T, Shape, Own>;
  return AttentionInstance<BackwardParams>::of<sm80_attention_backward<Kernel, Own, Shape::step_tokens>, Kernel>(
      Shape::shape);
}

template <class T, class Shape>
Sm80BackwardInstance sm80_backward_instance() {
  return {sm80_backward_pass<T, Shape, Side::queries>(), sm80_backward_pass<T, Shape, Side::keys>()};
}

template <class T>
std::span<const Sm80BackwardInstance> sm80_backward_instances() {
  static const Sm80BackwardInstance all[] = {sm80_backward_instance<T, Tiles<64, 64, 64, 64>>(),
                                             sm80_backward_instance<T, Tiles<128, 128, 64, 32>>(),
                                             sm80_backward_instance<T, Tiles<256, 256, 32, 32>>()};
  return all;
}

}  // namespace estoc::detail

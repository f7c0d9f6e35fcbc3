// Decoding on mma.sync, on Hopper too: a tile has at most 16 rows, so the kernel is bound by memory or by latency. Each
// warp takes its own keys of every step through a ring of its own, and waits for no other until the merge.
#pragma once

#include "ops/attention/cuda/kernels.hpp"
#include "ops/attention/cuda/scheduler.hpp"
#include "ops/attention/cuda/sm80/cache_formats.hpp"
#include "ops/attention/cuda/sm80/epilogue.hpp"
#include "ops/attention/cuda/sm80/key_stream.hpp"
#include "ops/attention/cuda/softmax.hpp"

namespace estoc::detail {

/// `Format` is `WideCache` or `Fp8Cache`.
template <class Format, int Warps>
class DecodeAttention {
  using Tile = typename Format::Tile;
  /// The rings fit the 99 KiB of the smallest cards. Two CTAs fit a Hopper SM, so the next kernel's can start early.
  static constexpr int slots = 96 * 1024 / (Warps * Tile::bytes);

 public:
  static constexpr int threads = Warps * warp_threads, step_keys = Warps * Tile::rows;
  using Stream = KeyStream<Format, step_keys, slots>;

  union Shared {
    Tile rings[Warps][slots];
    PartialResults<Warps, decode_rows, Format::head_size> results;
  };

  ESTOC_DEVICE DecodeAttention(const ForwardParams& params, const TokenTile& tile) : params_(params), tile_(tile) {}

  ESTOC_DEVICE void run() {
    const AttentionProblem& problem = params_.problem;
    o_.clear();
    float value_scale = 0;
    if (steps_.size() > 0) {
      Stream stream(params_, tile_, steps_, warp_);
      Format format(params_.q, rows_.in(params_.q, tile_.place, tile_.first_head, tile_.used));
      const auto kv_head = static_cast<int>(params_.tiling.group.divide(tile_.first_head));
      scale_ = params_.scales.scale * problem.k_scale.of<float>(tile_.sequence, kv_head);
      value_scale = problem.v_scale.of<float>(tile_.sequence, kv_head);
      mainloop(stream, format);
    }
    const auto [factors, lse] = softmax_.finish(warp_ == 0 ? problem.sinks : Matrix{}, tile_, rows_);
    scale_rows(o_, {{factors[0] * value_scale, factors[1] * value_scale}});
    __syncthreads();
    shared_.results.template put<Format::interleaves_columns>(warp_, 0, 0, o_, lse);
    shared_.results.merge_and_store(params_, tile_);
  }

 private:
  ESTOC_DEVICE void mainloop(Stream& stream, Format& format) {
    Tile(&ring)[slots] = shared_.rings[warp_];
    ESTOC_NO_UNROLL
    for (int slot = 0; slot < slots; slot += 2) {
      stream.template start<true>(ring[slot]);
      if (slot + 1 < slots) stream.template start<false>(ring[slot + 1]);
    }
    format.prepare();
    int slot = 0;
    const auto use_and_refill = [&]<bool WithKeys>(std::bool_constant<WithKeys>, auto use) {
      arch::copy_async_wait<slots - 1>();
      __syncwarp();
      use(ring[slot]);
      __syncwarp();
      stream.template start<WithKeys>(ring[slot]);
      slot = slot + 1 == slots ? 0 : slot + 1;
    };
    const Span unmasked = tile_.unmasked_steps(step_keys);
    ESTOC_NO_UNROLL
    for (int step = steps_.begin; step < steps_.end; ++step) {
      const int first_key = step * step_keys + warp_ * Tile::rows;
      // What the next kernel prefetches must not be pushed out of L2 by this one's keys.
      if (step + slots >= steps_.end) arch::allow_next_kernel();
      if (first_key >= tile_.seen.end) break;
      Accumulator<Tile::rows> scores;
      use_and_refill(std::bool_constant<slots % 2 == 0>(),
                     [&](const Tile& keys) { scores = format.dot_products(keys); });
      const SeenTokens seen = weigh(scores, format.row_scales(), first_key, unmasked.holds(step));
      use_and_refill(std::bool_constant<slots % 2 != 0>(),
                     [&](const Tile& values) { Format::add_weighted_rows(o_, scores, values, seen); });
    }
    arch::copy_async_wait<0>();
  }

  ESTOC_DEVICE SeenTokens weigh(Accumulator<Tile::rows>& scores, const RowValues<>& row_scales, int first_key,
                                bool is_unmasked) {
    scale_rows(scores, row_scales);
    const SeenTokens seen = scale_and_mask(scores, scale_, params_, tile_, rows_, first_key, is_unmasked);
    OnlineSoftmax<false>::rescale(o_, softmax_.update(scores));
    return seen;
  }

  const ForwardParams& params_;
  const TokenTile& tile_;
  Span steps_ = tile_.seen.in_steps_of(step_keys);
  Shared& shared_ = arch::shared_memory<Shared>();
  int warp_ = warp_index();
  LaneRows rows_{params_.tiling, 0};
  float scale_ = 0;
  OnlineSoftmax<false> softmax_;
  Accumulator<Format::head_size> o_;
};

/// While the previous kernel ends, it guesses its first tile from lengths and pages that may be stale, and prefetches.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads) decode_attention(const __grid_constant__ ForwardParams params) {
  ESTOC_NO_UNROLL
  for (bool guesses = true;; guesses = false) {
    arch::allow_stale_reads(guesses);
    ForwardScheduler<Kernel::step_keys> scheduler(params, !guesses && warp_index() == 0);
    for (;;) {
      const TokenTile tile = scheduler.next();
      if (tile.tokens == 0) break;
      if (!guesses) {
        Kernel(params, tile).run();
        continue;
      }
      if (tile.seen.size() == 0) break;
      typename Kernel::Stream stream(params, tile, tile.seen.in_steps_of(Kernel::step_keys), warp_index());
      for (const std::byte* row : LaneRows(params.tiling, 0).in(params.q, tile).values) {
        const int byte = (warp_index() * 4 + lane_index() % 4) * 32;
        if (row != nullptr && byte < 2 * params.q.columns) arch::prefetch_to_l2(row + byte);
      }
      stream.prefetch();
      break;
    }
    if (!guesses) return;
    arch::wait_for_previous_kernel();
  }
}

template <class Format, int Warps = 4>
AttentionInstance<ForwardParams> decode_instance() {
  using Kernel = DecodeAttention<Format, Warps>;
  return AttentionInstance<ForwardParams>::of<decode_attention<Kernel>, Kernel>(
      {Format::head_size, Format::head_size, decode_rows, Kernel::step_keys});
}

template <class T>
std::span<const AttentionInstance<ForwardParams>> wide_decode_instances() {
  static const AttentionInstance<ForwardParams> all[] = {decode_instance<WideCache<T, 32, 64>>(),
                                                         decode_instance<WideCache<T, 16, 128>>(),
                                                         decode_instance<WideCache<T, 16, 256>>()};
  return all;
}

}  // namespace estoc::detail

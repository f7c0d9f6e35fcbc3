// Decoding on mma.sync, on Hopper too: a tile has at most 16 rows, so the kernel is bound by memory or by latency. Each
// warp takes its own keys of every step through tiles of its own, and waits for no other until the merge.
#pragma once

#include "ops/attention/cuda/kernels.hpp"
#include "ops/attention/cuda/scheduler.hpp"
#include "ops/attention/cuda/sm80/cache_formats.hpp"
#include "ops/attention/cuda/sm80/cluster_merge.hpp"
#include "ops/attention/cuda/sm80/epilogue.hpp"
#include "ops/attention/cuda/sm80/key_stream.hpp"
#include "ops/attention/cuda/softmax.hpp"

namespace estoc::detail {

/// `Format` is `WideCache` or `Fp8Cache`.
template <class Format>
class DecodeAttention {
  using Tile = typename Format::Tile;
  static constexpr int head_size = Format::head_size;
  /// Two CTAs fit in a Hopper SM's registers and shared memory, so the next kernel's can start early.
  static constexpr int warps = head_size <= 128 ? 8 : 4;
  using Results = PartialResults<warps, decode_rows, head_size>;

 public:
  static constexpr int threads = warps * warp_threads, warp_keys = Tile::rows, step_keys = warps * warp_keys;
  using Stream = KeyStream<Format, step_keys>;

  struct Shared {
    union {
      struct {
        Tile keys[warps];
        Tile values[warps];
        typename Format::Queries queries;
      } operands;
      Results results;
    };
    ClusterMerge<decode_rows * head_size / 4> cluster;
    TokenTile tiles[warps];  // Here, the fields that are seldom needed take no registers.
  };

  ESTOC_DEVICE DecodeAttention(const ForwardParams& params, const TokenTile& tile)
      : params_(params), tile_(posted(tile)) {}

  /// As much as keeps the memory busy while this kernel starts.
  ESTOC_DEVICE void prefetch() const {
    constexpr unsigned all_bytes = 16 << 20, step_bytes = 2 * warps * Tile::bytes;
    for_each_vector([](int /*nth*/, int /*row*/, int /*column*/, const uint4* vector) {
      if (vector != nullptr) arch::prefetch_to_l2(vector);
    });
    Stream(params_, tile_, first_key()).prefetch(static_cast<int>(min(all_bytes / step_bytes / gridDim.x, 4U)));
  }

  ESTOC_DEVICE void run() {
    const AttentionProblem& problem = params_.problem;
    o_.clear();
    if (tile_.seen.size() > 0) mainloop();
    const float value_scale = tile_.seen.size() > 0 ? factor_of(problem.v_scale) : 0;
    const auto [factors, lse] = softmax_.finish(warp_ == 0 ? problem.sinks : Matrix{}, tile_, rows());
    scale_rows(o_, {{factors[0] * value_scale, factors[1] * value_scale}});
    __syncthreads();
    shared_.results.template put<Format::interleaves_columns>(warp_, 0, 0, o_, lse);

    const int items = Results::items_of(params_, tile_);
    const auto store = Results::storer(params_, tile_);
    const bool is_alone = params_.sharing.cluster() == 1;
    if (!is_alone) shared_.cluster.wait_for_peers();
    shared_.results.merge(items, [&](const MergedColumns& merged, int item) {
      is_alone ? store(merged, item) : shared_.cluster.send(params_.sharing.sharers, item, merged);
    });
    is_alone ? __syncthreads() : shared_.cluster.receive(params_.sharing.sharers, items, store);
  }

 private:
  ESTOC_DEVICE static const TokenTile& posted(const TokenTile& tile) {
    TokenTile& own = arch::shared_memory<Shared>().tiles[warp_index()];
    __syncwarp();
    if (lane_index() == 0) own = tile;
    __syncwarp();
    return own;
  }

  [[nodiscard]] ESTOC_DEVICE int first_key() const {
    return (tile_.seen.in_steps_of(warp_keys).begin + warp_) * warp_keys;
  }

  [[nodiscard]] ESTOC_DEVICE LaneRows rows() const {
    int first = 0;
    arch::pin(first);  // Or the result would be kept in registers.
    return {params_.tiling, first};
  }

  [[nodiscard]] ESTOC_DEVICE float factor_of(const CacheFactors& factors) const {
    return factors.of<float>(tile_.sequence, params_.tiling.group.divide(tile_.first_head));
  }

  static constexpr int row_vectors = head_size / 8, own_vectors = ceil_div(decode_rows * row_vectors, threads);

  /// Calls `visit(nth, row, column, its address)` for this thread's vectors of the queries. The address is null for
  /// zeros.
  template <class Visit>
  ESTOC_DEVICE void for_each_vector(Visit visit) const {
    ESTOC_UNROLL
    for (int nth = 0; nth < own_vectors; ++nth) {
      const auto row = static_cast<int>((threadIdx.x + nth * threads) / row_vectors);
      const auto column = static_cast<int>(threadIdx.x % row_vectors * 8);
      const auto [token, head] = params_.tiling.heads.divmod(row);
      const uint4* const vector =
          params_.q.row<uint4>(tile_.place.down(static_cast<int>(token)), tile_.first_head + static_cast<int>(head)) +
          column / 8;
      const bool exists = static_cast<int>(token) < tile_.used && column < params_.q.columns;
      if (row < decode_rows) visit(nth, row, column, exists ? vector : nullptr);
    }
  }

  ESTOC_DEVICE void mainloop() {
    auto& queries = shared_.operands.queries;
    Tile& keys = shared_.operands.keys[warp_];
    Tile& values = shared_.operands.values[warp_];
    Stream stream(params_, tile_, first_key());
    uint4 vectors[own_vectors] = {};
    for_each_vector([&](int nth, int /*row*/, int /*column*/, const uint4* vector) {
      if (vector != nullptr) vectors[nth] = *vector;
    });
    stream.template start<true>(keys);
    stream.template start<false>(values);
    for_each_vector([&](int nth, int row, int column, const uint4* /*vector*/) {
      queries.put(row, column, vectors[nth], params_.q.type);
    });
    __syncthreads();

    const float scale = params_.scales.scale * factor_of(params_.problem.k_scale);
    const Span unmasked = tile_.unmasked_steps(warp_keys);
    const int end = tile_.seen.end;
    if (first_key() >= end) arch::allow_next_kernel();
    ESTOC_NO_UNROLL
    for (int first = first_key(); first < end; first += step_keys) {
      // What the next kernel prefetches must not be pushed out of L2 by this one's keys.
      if (end - first <= steps_of_notice * step_keys) arch::allow_next_kernel();
      arch::copy_async_wait<1>();
      __syncwarp();
      Accumulator<Tile::rows> scores = Format::dot_products(queries, keys);
      __syncwarp();
      stream.template start<true>(keys);
      const SeenTokens seen = scale_and_mask(
          scores, scale, params_, tile_, [&] { return rows(); }, first, unmasked.holds(first / warp_keys));
      OnlineSoftmax<false>::rescale(o_, softmax_.update(scores));
      arch::copy_async_wait<1>();
      __syncwarp();
      Format::add_weighted_rows(o_, scores, values, seen);
      __syncwarp();
      stream.template start<false>(values);
    }
  }

  static constexpr int steps_of_notice = 2;

  const ForwardParams& params_;
  const TokenTile& tile_;
  Shared& shared_ = arch::shared_memory<Shared>();
  int warp_ = warp_index();
  OnlineSoftmax<false> softmax_;
  Accumulator<head_size> o_;
};

/// A cluster has only one tile.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads, 2) decode_attention(const __grid_constant__ ForwardParams params) {
  if (params.sharing.cluster() > 1) arch::shared_memory<typename Kernel::Shared>().cluster.initialize();
  ForwardScheduler<Kernel::warp_keys> scheduler(params, warp_index() == 0);
  do {
    const TokenTile tile = scheduler.next([&](const TokenTile& guess) { Kernel(params, guess).prefetch(); });
    if (tile.tokens == 0) return;
    Kernel(params, tile).run();
  } while (!scheduler.is_done());
}

template <class Format>
AttentionInstance<ForwardParams> decode_instance() {
  using Kernel = DecodeAttention<Format>;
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

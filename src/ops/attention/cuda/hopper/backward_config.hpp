// The types and the shared memory of one Hopper backward kernel.
#pragma once

#include <estoc/tile/warpgroup_mma.hpp>

#include "ops/attention/cuda/hopper/posted_tiles.hpp"
#include "ops/attention/cuda/kernels.hpp"

namespace estoc::detail {

template <class T, class Shape>
struct HopperAttentionBackward {
  using Element = T;
  static constexpr int head_size = Shape::head_size;
  static constexpr int tile_keys = Shape::tile_rows;
  static constexpr int step_queries = Shape::step_tokens;
  static_assert(tile_keys == 2 * wgmma_rows && step_queries * head_size * sizeof(float) == sizeof(QuerySums::Block));

  static constexpr int consumer_warps = 2 * warpgroup_warps;
  static constexpr int threads = 3 * warpgroup_threads;
  static constexpr int stages = 2;
  /// An addition to global memory takes about as long as a step, so two warps alternate at them, each with a buffer.
  static constexpr int writers = 2;

  using KeyTile = SharedTile<T, tile_keys, head_size>;
  using QueryTile = SharedTile<T, step_queries, head_size>;
  using ScoreTile = SharedTile<T, tile_keys, step_queries>;

  using Tiles = PostedTiles<consumer_warps + writers + 1>;
  using PostedTile = typename Tiles::Tile;
  using KeyRing = Pipeline<1, consumer_warps>;
  using QueryRing = Pipeline<stages, consumer_warps>;
  /// The consumers fill it, and each stage has a writer of its own.
  using SumRing = Pipeline<writers, 1>;

  struct Shared {
    KeyTile k;
    KeyTile v;
    QueryTile q[stages];
    QueryTile d_o[stages];
    ScoreTile d_s[2];
    alignas(128) QuerySums::Block sums[writers];
    alignas(16) RowTerms row_terms[stages][step_queries];
    KeyRing key_ring;
    QueryRing query_ring;
    SumRing sum_ring;
    Tiles tiles;
    arch::Barrier edge_landed;
  };

  /// Calls `visit(head, step)` in the order that every warp follows. Tiles of keys take their turns in the order in
  /// which they are handed out, and walk the queries the other way, so that each is just behind the one before it.
  template <class Visit>
  ESTOC_DEVICE static void for_each_step(const Tiling& tiling, int kv_head, Span steps, Visit visit) {
    const auto group = static_cast<int>(tiling.group.divisor());
    ESTOC_NO_UNROLL
    for (int nth = 0; nth < steps.size(); ++nth) {
      const int step = tiling.descends ? steps.begin + nth : steps.end - 1 - nth;
      ESTOC_NO_UNROLL
      for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) visit(head, step);
    }
  }
};

}  // namespace estoc::detail

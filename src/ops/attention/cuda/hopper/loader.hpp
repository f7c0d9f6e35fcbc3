// Loading a sequence's keys or values by TMA, wherever they lie. A whole warp makes each call.
#pragma once

#include <estoc/tile/tma_copy.hpp>

#include "ops/attention/cuda/hopper/edge_clearer.hpp"
#include "ops/attention/cuda/kernels.hpp"

namespace estoc::detail {

/// Brings into L2 the boxes of the step that a tile starts with.
template <class Tile>
ESTOC_DEVICE void prefetch_last_step(const HopperForwardParams& params, const arch::TensorMap& map,
                                     const TokenTile& tile) {
  const int first = (tile.seen.in_steps_of(Tile::rows).end - 1) * Tile::rows,
            key = first + lane_index() * params.box_keys;
  if (key >= min(first + Tile::rows, tile.seen.end)) return;
  const Place place = tile.key_place(params.problem.keys, params.tiling, key);
  const auto kv_head = static_cast<int>(params.tiling.group.divide(tile.first_head));
  ESTOC_NO_UNROLL
  for (int column = 0; column < Tile::columns; column += Tile::slab_columns) {
    arch::tma_prefetch(map, arch::Coord<4>{{column, kv_head, place.row, place.batch}});
  }
}

template <class Tile, class Ring>
class KeyLoader {
 public:
  /// Values need `edge_landed`, for their `EdgeClearer`. The scores of keys that no query sees are hidden anyway.
  ESTOC_DEVICE KeyLoader(const HopperForwardParams& params, const arch::TensorMap& map, Tile* stages, Ring& ring,
                         arch::Barrier* edge_landed)
      : params_(params),
        map_(map),
        stages_(stages),
        ring_(ring),
        clears_(edge_landed != nullptr),
        edges_(edge_landed) {}

  ESTOC_DEVICE void load(const TokenTile& tile, int step) {
    // Each lane looks up one box. One that has no key in use is asked for outside the array, and so is zeros.
    const Sequences& keys = params_.problem.keys;
    const Span used = tile.seen_by_sequence;
    const int row = lane_index() * params_.box_keys;
    const Span box{step * Tile::rows + row, step * Tile::rows + row + params_.box_keys};
    const bool is_used = row < Tile::rows && box.begin < used.end && box.end > used.begin;
    const Place place =
        is_used ? tile.key_place(keys, params_.tiling, box.begin) : Place{static_cast<int>(keys.batches)};
    const bool has_unused =
        box.begin < used.begin || (box.end > used.end && place.row + used.end - box.begin < keys.rows);
    const bool is_edge = clears_ && __any_sync(~0U, is_used && has_unused);
    const auto kv_head = static_cast<int>(params_.tiling.group.divide(tile.first_head));

    const int stage = ring_.acquire();
    arch::Barrier& landed = edges_.expect(is_edge, ring_.landing(stage), Tile::bytes);
    // TMA's operands are uniform, so one lane issues each box, whichever lane looked it up.
    ESTOC_NO_UNROLL
    for (int lane = 0; lane * params_.box_keys < Tile::rows; ++lane) {
      const Place from{__shfl_sync(~0U, place.batch, lane), __shfl_sync(~0U, place.row, lane)};
      if (!arch::elect_one()) continue;
      ESTOC_UNROLL
      for (int column = 0; column < Tile::columns; column += Tile::slab_columns) {
        arch::tma_load(
            stages_[stage].elements + at<Tile::slabs>(0, column) + lane * params_.box_keys * Tile::slab_columns, map_,
            arch::Coord<4>{{column, kv_head, from.row, from.batch}}, landed, params_.eviction);
      }
    }
    __syncwarp();
    if (is_edge)
      edges_.clear(ring_.landing(stage), {used.begin - step * Tile::rows, used.end - step * Tile::rows},
                   stages_[stage]);
  }

 private:
  const HopperForwardParams& params_;
  const arch::TensorMap& map_;
  Tile* stages_;
  typename Ring::Producer ring_;
  bool clears_;
  EdgeClearer edges_;
};

}  // namespace estoc::detail

// Attention's backward pass on Hopper, in one persistent kernel over tiles of keys. In the producer warpgroup, one warp
// schedules, one loads, and two add the gradients of the queries to global memory. Tiles of keys do that in a fixed
// order, which is what gives every run the same bits.
#pragma once

#include <estoc/tile/initialize_pipelines.hpp>
#include <estoc/tile/tma_copy.hpp>

#include "ops/attention/cuda/hopper/backward_mainloop.hpp"
#include "ops/attention/cuda/hopper/edge_clearer.hpp"
#include "ops/attention/cuda/scheduler.hpp"

namespace estoc::detail {

template <class Kernel>
class BackwardLoader {
 public:
  ESTOC_DEVICE BackwardLoader(const HopperBackwardParams& params, typename Kernel::Shared& shared)
      : params_(params),
        shared_(shared),
        key_ring_(shared.key_ring),
        query_ring_(shared.query_ring),
        edges_(&shared.edge_landed) {}

  ESTOC_DEVICE void load(typename Kernel::PostedTile tile) {
    const Span steps = uniform((*tile).seen.in_steps_of(Kernel::step_queries));
    const int count = steps.size() * static_cast<int>(params_.tiling.group.divisor());
    const int asks_at = max(count - Kernel::Tiles::steps_of_notice, 0);
    if (count == 0) shared_.tiles.ask_for_next();
    int loaded = 0;
    Kernel::for_each_step(params_.tiling, (*tile).first_head, steps, [&](int head, int step) {
      if (loaded == asks_at) shared_.tiles.ask_for_next();
      load_queries(*tile, head, step);
      // A stage for queries is free before that for the keys is.
      if (loaded++ == 0) load_keys(*tile);
    });
  }

 private:
  ESTOC_DEVICE void load_keys(const TokenTile& tile) {
    load_pair(key_ring_.landing(key_ring_.acquire()), shared_.k, params_.k_map, shared_.v, params_.v_map,
              tile.first_head, tile.place, tile.seeing(), params_.problem.keys.rows);
  }

  ESTOC_DEVICE void load_queries(const TokenTile& tile, int head, int step) {
    const int stage = query_ring_.acquire();
    const int first = step * Kernel::step_queries;
    const Span used{tile.seen_by_sequence.begin - first, tile.seen_by_sequence.end - first};
    const Place place = tile.others.down(first);
    const RowTerms* const terms = params_.row_terms.row<RowTerms>(place, head);
    for (int row = lane_index(); row < Kernel::step_queries; row += warp_threads) {
      arch::copy_async<sizeof(RowTerms)>(&shared_.row_terms[stage][row], terms + (row < used.end ? row : 0),
                                         row < used.end ? sizeof(RowTerms) : 0);
    }
    query_ring_.expect_copies(stage);
    load_pair(query_ring_.landing(stage), shared_.q[stage], params_.q_map, shared_.d_o[stage], params_.d_o_map, head,
              place, used, params_.problem.queries.rows);
  }

  /// TMA itself gives zeros for rows past the array's last.
  template <class Tile>
  ESTOC_DEVICE void load_pair(arch::Barrier& full, Tile& first, const arch::TensorMap& first_map, Tile& second,
                              const arch::TensorMap& second_map, int head, Place place, Span used,
                              std::int64_t array_rows) {
    const bool is_edge = used.begin > 0 || (used.end < Tile::rows && place.row + used.end < array_rows);
    arch::Barrier& landed = edges_.expect(is_edge, full, 2 * Tile::bytes);
    __syncwarp();
    if (arch::elect_one()) {
      const arch::Coord<4> corner{{0, head, place.row, place.batch}};
      load_tile(first, first_map, corner, landed);
      load_tile(second, second_map, corner, landed);
    }
    if (is_edge) edges_.clear(full, used, first, second);
  }

  const HopperBackwardParams& params_;
  typename Kernel::Shared& shared_;
  typename Kernel::KeyRing::Producer key_ring_;
  typename Kernel::QueryRing::Producer query_ring_;
  EdgeClearer edges_;
};

/// If they do not, the scheduler may miss some of a sequence's tiles, whose turns would never end. A whole warp calls
/// it.
ESTOC_DEVICE bool ends_ascend(const Sequences& tokens) {
  bool ascend = true;
  ESTOC_NO_UNROLL
  for (int sequence = lane_index(); tokens.ends.present() && sequence < tokens.count; sequence += warp_threads) {
    ascend = ascend && tokens.first_row(sequence) <= tokens.first_row(sequence + 1);
  }
  return __all_sync(~0U, ascend) != 0;
}

/// How many tiles of keys add to a step's gradient of the queries before this one.
template <class Kernel>
ESTOC_DEVICE std::uint32_t turn_at(const Tiling& tiling, const TokenTile& tile, int step) {
  // The keys that the step's queries see, counted from the tile's first.
  const int last_query = min((step + 1) * Kernel::step_queries, tile.seen_by_sequence.end) - 1;
  const int last_key = min(last_query - tile.lowest, tile.length - 1 - tile.first);
  const int first_key = max(step * Kernel::step_queries - tile.highest, -tile.first);
  return static_cast<std::uint32_t>(tiling.descends ? last_key : Kernel::tile_keys - 1 - first_key) / Kernel::tile_keys;
}

/// Adds every other step's gradient of the queries to global memory, once the tiles of keys before it have added
/// theirs.
template <class Kernel>
ESTOC_DEVICE void write_query_sums(const HopperBackwardParams& params, typename Kernel::Shared& shared, int writer) {
  typename Kernel::SumRing::Consumer ring(shared.sum_ring);
  const bool takes_turns = ends_ascend(params.problem.keys);
  shared.tiles.for_each([&](typename Kernel::PostedTile posted) {
    const TokenTile tile = *posted;
    Kernel::for_each_step(params.tiling, tile.first_head, tile.seen.in_steps_of(Kernel::step_queries),
                          [&](int head, int step) {
                            if (ring.next_stage() != writer) return ring.skip();
                            const std::uint32_t turn = turn_at<Kernel>(params.tiling, tile, step);
                            const int block = params.sums.block(tile.sequence, tile.others, step, head);
                            std::uint32_t* const turns = params.sums.turns + block;
                            while (takes_turns && turn > 0 && arch::load_acquire(turns) < turn) __nanosleep(32);
                            ring.wait();
                            const arch::BoxOrigin corner{0, 0, block};
                            if (lane_index() == 0) {
                              arch::fence_async_global();
                              // The first to come stores, so the sums need not be cleared beforehand.
                              turn == 0 ? arch::tma_store(params.sums_map, corner, shared.sums[writer])
                                        : arch::tma_add(params.sums_map, corner, shared.sums[writer]);
                              arch::tma_store_commit();
                              arch::tma_store_wait_read<0>();
                            }
                            ring.release(writer);
                            if (lane_index() == 0) {
                              arch::tma_store_wait_written();
                              arch::fence_async_global();
                              __threadfence();
                              atomicAdd(turns, 1);
                            }
                            __syncwarp();
                          });
  });
}

template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads, 1)
    hopper_attention_backward(const __grid_constant__ HopperBackwardParams params) {
  auto& shared = arch::shared_memory<typename Kernel::Shared>();
  const int warp = warp_index();
  if (warp == Kernel::consumer_warps && arch::elect_one()) {
    arch::barrier_init(shared.edge_landed, 1);
    shared.tiles.set_up();
    arch::fence_barrier_init();
  }
  shared.query_ring.set_up(1 + warp_threads);  // TMA's bytes, and each lane's copies of the row terms.
  shared.sum_ring.set_up(Kernel::consumer_warps);
  initialize_pipelines(shared.key_ring, shared.tiles.ring);
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();

  if (warp < Kernel::consumer_warps) {
    arch::grow_registers<240>();
    BackwardMainloop<Kernel> mainloop(params, shared, warp);
    shared.tiles.for_each([&](typename Kernel::PostedTile tile) { mainloop.run(tile); });
  } else {
    arch::shrink_registers<24>();
    const int role = warp - Kernel::consumer_warps;
    if (role == 0) {
      OrderedScheduler<Side::keys, Kernel::step_queries> scheduler(params.problem, params.tiling, params.sharing);
      shared.tiles.post_each([&] { return scheduler.next(); }, [](const TokenTile& /*tile*/, int /*stage*/) {},
                             [&](const TokenTile& tile) {
                               if (tile.seen.size() == 0 || !arch::elect_one()) return;
                               const arch::Coord<4> corner{{0, tile.first_head, tile.place.row, tile.place.batch}};
                               prefetch_tile<typename Kernel::KeyTile>(params.k_map, corner);
                               prefetch_tile<typename Kernel::KeyTile>(params.v_map, corner);
                             });
    } else if (role == 1) {
      BackwardLoader<Kernel> loader(params, shared);
      shared.tiles.for_each([&](typename Kernel::PostedTile tile) { loader.load(tile); });
    } else {
      write_query_sums<Kernel>(params, shared, role - 2);
    }
  }
}

template <class T, class Shape>
AttentionInstance<HopperBackwardParams> hopper_backward_instance() {
  using Kernel = HopperAttentionBackward<T, Shape>;
  return AttentionInstance<HopperBackwardParams>::of<hopper_attention_backward<Kernel>, Kernel>(Shape::shape);
}

template <class T>
std::span<const AttentionInstance<HopperBackwardParams>> hopper_backward_instances() {
  static const AttentionInstance<HopperBackwardParams> all[] = {
      hopper_backward_instance<T, Tiles<64, 64, 128, 128>>(), hopper_backward_instance<T, Tiles<128, 128, 128, 64>>()};
  return all;
}

}  // namespace estoc::detail

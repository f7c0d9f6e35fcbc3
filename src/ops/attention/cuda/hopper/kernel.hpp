// Attention's forward pass on Hopper: a persistent, warp-specialised kernel. In the producer warpgroup, one warp
// schedules the tiles and loads queries, one loads keys, and one values. The other warpgroups run a mainloop.
#pragma once

#include <estoc/tile/initialize_pipelines.hpp>

#include "ops/attention/cuda/hopper/latent_mainloop.hpp"
#include "ops/attention/cuda/hopper/loader.hpp"
#include "ops/attention/cuda/hopper/ping_pong_mainloop.hpp"
#include "ops/attention/cuda/scheduler.hpp"

namespace estoc::detail {

template <class Kernel>
ESTOC_DEVICE void schedule_and_load_queries(const HopperForwardParams& params, typename Kernel::Shared& shared) {
  using QTile = typename Kernel::QTile;
  ForwardScheduler<Kernel::step_keys> scheduler(params, true);
  typename Kernel::QRing::Producer ring(shared.q_ring);
  const auto bytes =
      static_cast<int>(params.tiling.heads.divisor() * params.tiling.tokens.divisor()) * QTile::row_bytes;
  const auto corner_of = [](const TokenTile& tile) {
    return arch::Coord<4>{{0, tile.first_head, tile.place.row, tile.place.batch}};
  };
  // CTAs that share a tile read its queries together, and reads of one line queue in L2.
  const bool shares_tiles = params.sharing.split_tiles != nullptr;
  const auto prefetch = [&](const TokenTile& tile) {
    // A short piece of a shared tile is up to 5% slower with a prefetch, and a long one 2% faster.
    constexpr int least_steps = 8;
    if (shares_tiles && tile.seen.size() < least_steps * Kernel::step_keys) return;
    if (!shares_tiles && arch::elect_one()) prefetch_tile<QTile>(params.q_map, corner_of(tile));
    prefetch_last_step<typename Kernel::KTile>(params, params.k_map, tile);
    if (!Kernel::latent) prefetch_last_step<typename Kernel::VTile>(params, params.v_map, tile);
  };
  const auto plan_steps = [&](const TokenTile& tile, int stage) {
    const int row = lane_index() * wgmma_rows;
    if (Kernel::latent || row >= Kernel::tile_rows) return;
    const auto token = [&](int of_row) { return static_cast<int>(params.tiling.heads.divide(of_row)); };
    // A lone stage for the queries is released in the step that comes last, so that the next ones are loaded in time.
    const int never_plain = params.scales.softcap > 0 ? tile.seen.size() : Kernel::q_stages == 1 ? 1 : 0;
    shared.plans[lane_index()][stage] =
        StepPlan::of(tile, {token(row), token(row + wgmma_rows - 1) + 1}, Kernel::step_keys, never_plain);
  };
  const auto load_queries = [&](const TokenTile& tile) {
    arch::allow_next_kernel();
    if (tile.seen.size() == 0) return;
    const arch::Coord<4> corner = corner_of(tile);
    const int stage = ring.acquire();
    if (arch::elect_one()) {
      load_tile(shared.q[stage], params.q_map, corner, ring.expect_bytes(stage, bytes), {},
                shares_tiles ? arch::Eviction::normal : arch::Eviction::first);
    }
  };
  shared.tiles.post_each([&] { return scheduler.next(prefetch); }, plan_steps, load_queries);
}

template <class Kernel, class Loader>
ESTOC_DEVICE void load_steps(typename Kernel::Shared& shared, Loader loader, bool asks_for_tiles) {
  shared.tiles.for_each([&](typename Kernel::PostedTile tile) {
    const Span steps = uniform((*tile).seen.in_steps_of(Kernel::step_keys));
    const int asks_at = steps.begin + Kernel::Tiles::steps_of_notice;
    if (asks_for_tiles && steps.end <= asks_at) shared.tiles.ask_for_next();
    ESTOC_NO_UNROLL
    for (int step = steps.end - 1; step >= steps.begin; --step) {
      if (asks_for_tiles && step == asks_at) shared.tiles.ask_for_next();
      loader.load(*tile, step);
    }
  });
}

template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads, 1)
    hopper_attention(const __grid_constant__ HopperForwardParams params) {
  auto& shared = arch::shared_memory<typename Kernel::Shared>();
  const int warp = warp_index();
  if (warp == Kernel::consumer_warps && arch::elect_one()) {
    for (const arch::TensorMap* map : {&params.q_map, &params.k_map, &params.v_map}) arch::prefetch_tensor_map(*map);
    arch::barrier_init(shared.edge_landed, 1);
    shared.tiles.set_up();
    arch::fence_barrier_init();
  }
  if constexpr (Kernel::latent) shared.v.ring.set_up(warpgroup_threads);
  initialize_pipelines(shared.q_ring, shared.k_ring, shared.v_ring, shared.tiles.ring);
  // The scheduler waits when it must.
  if (warp != Kernel::consumer_warps) {
    arch::wait_for_previous_kernel();
    arch::allow_next_kernel();
  }

  if (warp < Kernel::consumer_warps) {
    arch::grow_registers<Kernel::consumer_registers>();
    std::conditional_t<Kernel::latent, LatentMainloop<Kernel>, PingPongMainloop<Kernel>> mainloop(params, shared, warp);
    mainloop.run();
  } else {
    arch::shrink_registers<Kernel::producer_registers>();
    const int role = warp - Kernel::consumer_warps;
    if (role == 0) schedule_and_load_queries<Kernel>(params, shared);
    if (role == 1) {
      arch::Barrier* const edge_landed = Kernel::latent ? &shared.edge_landed : nullptr;
      load_steps<Kernel>(shared, KeyLoader(params, params.k_map, shared.k, shared.k_ring, edge_landed), true);
    }
    if constexpr (!Kernel::latent) {
      if (role != 2) return;
      load_steps<Kernel>(shared, KeyLoader(params, params.v_map, shared.v.tiles, shared.v_ring, &shared.edge_landed),
                         false);
    }
  }
}

template <class T, class Shape>
AttentionInstance<HopperForwardParams> hopper_instance() {
  using Kernel = HopperAttention<T, Shape>;
  return AttentionInstance<HopperForwardParams>::of<hopper_attention<Kernel>, Kernel>(Shape::shape);
}

template <class T>
std::span<const AttentionInstance<HopperForwardParams>> hopper_instances() {
  static const AttentionInstance<HopperForwardParams> all[] = {
      hopper_instance<T, Tiles<64, 64, 256, 64>>(),    hopper_instance<T, Tiles<64, 64, 128, 128>>(),
      hopper_instance<T, Tiles<128, 128, 128, 128>>(), hopper_instance<T, Tiles<128, 128, 128, 160>>(),
      hopper_instance<T, Tiles<192, 128, 128, 128>>(), hopper_instance<T, Tiles<256, 256, 128, 80>>(),
      hopper_instance<T, Tiles<576, 512, 64, 64>>(),
  };
  return all;
}

}  // namespace estoc::detail

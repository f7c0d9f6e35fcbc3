// Attention's forward pass on Hopper: a persistent, warp-specialised kernel. In the producer warpgroup, one warp
// schedules the tiles and loads queries and keys, and another loads values. The other warpgroups run a mainloop.
#pragma once

#include <estoc/tile/initialize_pipelines.hpp>

#include "ops/attention/cuda/hopper/loader.hpp"
#include "ops/attention/cuda/hopper/mainloops.hpp"
#include "ops/attention/cuda/scheduler.hpp"

namespace estoc::detail {

template <class Kernel>
ESTOC_DEVICE void load_queries_and_keys(const HopperForwardParams& params, typename Kernel::Shared& shared) {
  using QTile = typename Kernel::QTile;
  ForwardScheduler<Kernel::step_keys> scheduler(params);
  typename Kernel::QRing::Producer q_ring(shared.q_ring);
  KeyLoader keys(params, params.k_map, shared.k, shared.k_ring, Kernel::latent ? &shared.edge_landed : nullptr);
  const auto q_bytes =
      static_cast<int>(params.tiling.heads.divisor() * params.tiling.tokens.divisor()) * QTile::row_bytes;
  shared.tiles.post_each(scheduler, [&](const TokenTile& tile) {
    const Span steps = tile.seen.in_steps_of(Kernel::step_keys);
    const arch::Coord<4> corner{{0, tile.first_head, tile.place.row, tile.place.batch}};
    if (Kernel::q_stages == 1 && steps.size() > 0 && arch::elect_one()) prefetch_tile<QTile>(params.q_map, corner);
    ESTOC_NO_UNROLL
    for (int step = steps.end - 1; step >= steps.begin; --step) {
      keys.load(tile, step);
      if (step < steps.end - 1) continue;
      // A stage for keys is free before that for the queries is.
      const int stage = q_ring.acquire();
      if (arch::elect_one()) {
        load_tile(shared.q[stage], params.q_map, corner, q_ring.expect_bytes(stage, q_bytes), {},
                  arch::Eviction::first);
      }
    }
  });
}

template <class Kernel>
ESTOC_DEVICE void load_values(const HopperForwardParams& params, typename Kernel::Shared& shared) {
  KeyLoader values(params, params.v_map, shared.v.tiles, shared.v_ring, &shared.edge_landed);
  shared.tiles.for_each([&](typename Kernel::PostedTile tile) {
    const Span steps = (*tile).seen.in_steps_of(Kernel::step_keys);
    ESTOC_NO_UNROLL
    for (int step = steps.end - 1; step >= steps.begin; --step) values.load(*tile, step);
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
    arch::fence_barrier_init();
  }
  if constexpr (Kernel::latent) shared.v.ring.set_up(warpgroup_threads);
  initialize_pipelines(shared.q_ring, shared.k_ring, shared.v_ring, shared.tiles.ring);
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();

  if (warp < Kernel::consumer_warps) {
    arch::grow_registers<Kernel::consumer_registers>();
    std::conditional_t<Kernel::latent, LatentMainloop<Kernel>, PingPongMainloop<Kernel>> mainloop(params, shared, warp);
    shared.tiles.for_each([&](typename Kernel::PostedTile tile) { mainloop.run(tile); });
  } else {
    arch::shrink_registers<Kernel::producer_registers>();
    if (warp == Kernel::consumer_warps) load_queries_and_keys<Kernel>(params, shared);
    if constexpr (!Kernel::latent) {
      if (warp == Kernel::consumer_warps + 1) load_values<Kernel>(params, shared);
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
      hopper_instance<T, Tiles<64, 64, 192, 128>>(),   hopper_instance<T, Tiles<64, 64, 128, 128>>(),
      hopper_instance<T, Tiles<128, 128, 128, 128>>(), hopper_instance<T, Tiles<128, 128, 128, 176>>(),
      hopper_instance<T, Tiles<192, 128, 128, 128>>(), hopper_instance<T, Tiles<256, 256, 128, 80>>(),
      hopper_instance<T, Tiles<576, 512, 64, 64>>(),
  };
  return all;
}

}  // namespace estoc::detail

// The types and the shared memory of one Hopper forward kernel.
#pragma once

#include <estoc/tile/warpgroup_mma.hpp>

#include "ops/attention/cuda/hopper/step_plan.hpp"
#include "ops/attention/cuda/kernels.hpp"

namespace estoc::detail {

template <class T, class Shape>
struct HopperAttention {
  using Element = T;
  static constexpr int head_size = Shape::head_size;
  static constexpr int value_size = Shape::value_size;
  static constexpr int tile_rows = Shape::tile_rows;
  static constexpr int step_keys = Shape::step_tokens;
  static constexpr bool latent = Shape::shape.is_latent();

  /// A latent head's output fills two warpgroups' registers. Otherwise each warpgroup has rows of its own.
  static constexpr int consumers = latent ? 2 : tile_rows / wgmma_rows;
  static constexpr int consumer_warps = consumers * warpgroup_warps;
  static constexpr int threads = (consumers + 1) * warpgroup_threads;
  static constexpr int producer_registers = consumers == 2 ? 40 : 32;
  static constexpr int consumer_registers = consumers == 2 ? 232 : 112;
  static_assert(consumers == 2 || consumers == 4, "the registers are shared out for these counts alone");

  using QTile = SharedTile<T, tile_rows, head_size>;
  using KTile = SharedTile<T, step_keys, head_size>;
  using VTile = SharedTile<T, step_keys, value_size>;
  using Scores = Accumulator<step_keys>;
  using Output = Accumulator<latent ? value_size / consumers : value_size>;

  static constexpr int stages = head_size <= 64 ? 4 : 2;
  /// With two, the next tile's queries arrive while this one's last steps run.
  static constexpr int q_stages =
      2 * QTile::bytes + stages * (KTile::bytes + VTile::bytes) < hopper_shared_bytes - 1024 ? 2 : 1;

  using Ring = Pipeline<stages, consumer_warps>;
  using QRing = Pipeline<q_stages, latent ? warpgroup_warps : consumer_warps>;
  /// The warps that load keys and values read the tiles too.
  using Tiles = PostedTiles<consumer_warps + (latent ? 1 : 2)>;
  using PostedTile = typename Tiles::Tile;

  /// What the warpgroup that computes a latent head's softmax passes to the other. Both hold the same rows in the same
  /// lanes, so each thread has a slot of its own.
  struct Handover {
    uint4 weights[step_keys / 16][warpgroup_threads];
    float2 factors[warpgroup_threads];
    Pipeline<1, warpgroup_warps> ring;
  };

  struct Values {
    VTile tiles[stages];
  };

  struct Shared {
    QTile q[q_stages];
    KTile k[stages];
    std::conditional_t<latent, Handover, Values> v;
    Ring k_ring;
    Ring v_ring;
    QRing q_ring;
    Tiles tiles;
    StepPlan plans[tile_rows / wgmma_rows][Tiles::stages];
    arch::Barrier edge_landed;
  };
};

}  // namespace estoc::detail

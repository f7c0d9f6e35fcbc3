// The GEMM for sm_80 and later, and for f32 and f64 on any card. CTAs are persistent, and all their warps do the same:
// find a tile, run the mainloop, and store from registers. Batches and groups share one tile scheduler.
#pragma once

#include <estoc/kernel/common/epilogue.hpp>
#include <estoc/kernel/gemm/sm80/mainloop.hpp>

namespace estoc::detail {

/// How a tile of D is shared among a CTA's warps.
template <class Spec>
struct Sm80Warps {
  static constexpr Sm80GemmConfig config = Spec::config;
  /// A warp has `accs` of these, one below another.
  using Acc = Accumulator<config.warp_n(), AccumulatorValue<config.a>>;
  static constexpr int accs = config.warp_m() / Acc::rows;
  static constexpr int warps_m = config.warps_m;

  ESTOC_DEVICE static int warp_row() {
    return static_cast<int>(threadIdx.x / warp_threads % warps_m) * accs * Acc::rows;
  }
  ESTOC_DEVICE static int warp_column() {
    return static_cast<int>(threadIdx.x / warp_threads / warps_m) * Acc::columns;
  }
};

/// A CTA's shared memory, and the types that follow from its configuration.
template <class Spec>
struct Sm80GemmShared : Sm80Warps<Spec> {
  using Sm80Warps<Spec>::config;
  using Params = Sm80GemmParams;
  using Mainloop = MultistageMainloop<Sm80GemmShared>;
  static constexpr int scale_slots = config.tile_k() / Sm80GemmConfig::scale_depth;

  template <DType Type, int Extent, arch::Major Major>
  using Tile = std::conditional_t<Major == arch::Major::k, SharedTile<MmaType<Type>, Extent, config.tile_k()>,
                                  SharedTile<MmaType<Type>, config.tile_k(), Extent>>;
  using ATile = Tile<config.a, config.tile_m, config.a_major>;
  using BTile = Tile<config.b, config.tile_n, config.b_major>;
  /// Those of the tile's rows, and then of its columns.
  using Scales = StagedScales<config.tile_m + config.tile_n, 1>;

  struct Stage {
    ATile a;
    BTile b;
  } stages[config.stages];
  Scales scales[config.scaled ? config.stages : 1][config.scaled ? scale_slots : 1];
};

template <class Shared>
ESTOC_DEVICE void store_from_registers(const Sm80GemmParams& params, const GroupTile& tile,
                                       typename Shared::Acc (&acc)[Shared::accs]) {
  using Acc = typename Shared::Acc;
  using All = Chunks<Acc, Shared::accs>;
  constexpr int tile_n = Shared::config.tile_n;
  const auto place_of = [&](int index) {
    return Place{{tile.column * tile_n + Shared::warp_column() + index % All::per_acc * All::width,
                  tile.row + Shared::warp_row() + index / All::per_acc * Acc::rows, tile.group},
                 tile.row_end,
                 params.columns};
  };
  const EpilogueParams& epilogue = params.epilogue;
  if (!epilogue.plain) {
    EpilogueOps<Acc, Shared::accs> ops;
    ops.load_terms(epilogue, place_of);
    ops.apply(epilogue, acc, place_of);
  }
  All::for_each(acc, [&](int index, const auto& chunk) { FragmentIo(epilogue.d).store(chunk, place_of(index)); });
}

template <class Shared>
__global__ void __launch_bounds__(Shared::config.threads(), Shared::config.ctas_per_sm)
    sm80_gemm(const __grid_constant__ typename Shared::Params params) {
  Shared& shared = arch::held_in_register(arch::shared_memory<Shared>());
  GroupTiles scheduler(params.grid);
  GroupTile tile;
  for (std::uint32_t number = blockIdx.x; scheduler.find(number, tile); number += gridDim.x) {
    if (tile.row >= tile.row_end) continue;
    typename Shared::Acc acc[Shared::accs];
    GroupTile source = tile;
    if (!params.grid.grouping.present()) {
      const KSlices::Part part = params.slices.part_for(tile.group);
      source = {part.batch, tile.row, tile.row_end, tile.column, part.first_k, part.end_k};
    }
    typename Shared::Mainloop(params, source, shared, acc).run();
    store_from_registers<Shared>(params, tile, acc);
  }
}

}  // namespace estoc::detail

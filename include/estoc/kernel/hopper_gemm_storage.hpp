// The types that follow from a `HopperGemmConfig`, and its shared memory.
#pragma once

#include <type_traits>

#include <estoc/detail/element.hpp>
#include <estoc/kernel/hopper_gemm_jobs.hpp>
#include <estoc/tile/launch.hpp>
#include <estoc/tile/mixing_output.hpp>
#include <estoc/tile/pipeline.hpp>
#include <estoc/tile/staged_store.hpp>

namespace estoc::detail {

/// `Spec::config` is the configuration. nvcc cannot take the value itself as a kernel's template argument.
template <class Spec, int Stages>
struct HopperGemmStorage {
  static constexpr HopperGemmConfig config = Spec::config;
  static constexpr int stages = Stages;
  static constexpr bool can_split = config.can_split();
  static_assert(config.passes == 1 || (config.passes == 2 && config.partials == 1 && config.scaled()));
  static_assert(!config.posts_jobs() || (config.cluster_blocks() == 1 && !config.swapped && !config.stream_k));
  static_assert(config.mma_n() % config.slice_columns() == 0);

  template <DType Type, int Extent, arch::Major Major>
  using Tile = std::conditional_t<Major == arch::Major::k, SharedTile<FactorType<Type>, Extent, config.block_k()>,
                                  SharedTile<FactorType<Type>, config.block_k(), Extent>>;
  using ATile = Tile<config.a, config.tile_m, config.a_major>;
  using BTile = Tile<config.b, config.tile_n, config.b_major>;
  static constexpr Cut a_cut = config.ragged_k() ? Cut::group_depth : config.grouped() ? Cut::group_rows : Cut::matrix;
  static constexpr Cut b_cut = config.ragged_k() ? Cut::group_depth : config.mixes_columns ? Cut::halves : Cut::matrix;
  using ALoad = OperandLoad<ATile, config.a_major, config.cluster_n, a_cut>;
  using BLoad = OperandLoad<BTile, config.b_major, config.cluster_m, b_cut>;
  using AScales = StagedScales<config.tile_m, config.a_scale_group(), config.grouped()>;
  using BScales = StagedScales<config.tile_n, config.b_scale_group()>;
  using Staging = StagedStore<config.slice_columns(), 1, config.swapped>;
  using Store = std::conditional_t<config.mixes_columns, MixingOutput, Staging>;
  using Ring = Pipeline<Stages, config.consumer_warps(), config.cluster_blocks()>;
  using Sum = Accumulator<config.mma_n(), SumValue<config.a>>;
  using Partial = PartialSum<Sum, config.passes>;

  struct Stage {
    ATile a;
    BTile b;
  };

  /// Nothing loads once a split tile is multiplied, so its partial sums can land on the stages.
  static constexpr int inbox_size = Stages * sizeof(Stage) / sizeof(Partial);
  [[nodiscard]] ESTOC_DEVICE Partial* inbox() { return reinterpret_cast<Partial*>(tiles); }

  Stage tiles[Stages];
  Store stores[config.consumer_warps()];
  // Apart from the tiles, whose alignment would pad each stage's scales to a kibibyte.
  AScales a_scales[config.scaled() ? Stages : 1];
  BScales b_scales[config.scaled() ? Stages : 1];
  Ring pipeline;
  arch::Barrier inbox_landed[config.consumer_warps()];
  Mailbox<Job> jobs;
};

/// Rings deeper than nine full stages measured no faster, and up to 3% slower.
template <class Spec, int Stages = estoc::min(9 * 128 / Spec::config.depth_bytes, 24)>
constexpr int stages_that_fit() {
  constexpr int reserved = 1024;  // The driver's, in each block.
  constexpr int budget = (hopper_shared_bytes + reserved) / Spec::config.blocks_per_sm - reserved;
  if constexpr (sizeof(HopperGemmStorage<Spec, Stages>) <= budget) {
    return Stages;
  } else {
    return stages_that_fit<Spec, Stages - 1>();
  }
}

template <class Spec>
using HopperGemmShared = HopperGemmStorage<Spec, stages_that_fit<Spec>()>;

}  // namespace estoc::detail

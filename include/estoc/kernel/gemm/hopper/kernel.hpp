// The Hopper GEMM: a tile scheduler, a loader, a mainloop and an epilogue. CTAs are persistent and their warps are
// specialised. One thread loads the operands by TMA, and each consumer warpgroup multiplies 64 rows with wgmma.
#pragma once

#include <cstring>

#include <estoc/kernel/common/count_clusters.hpp>
#include <estoc/kernel/common/posted_scheduler.hpp>
#include <estoc/kernel/gemm/hopper/elementwise_epilogue.hpp>
#include <estoc/kernel/gemm/hopper/fp8_mainloops.hpp>
#include <estoc/kernel/gemm/hopper/fp8_widening_mainloop.hpp>
#include <estoc/kernel/gemm/hopper/gated_quant_epilogue.hpp>
#include <estoc/kernel/gemm/hopper/gatherer.hpp>
#include <estoc/kernel/gemm/hopper/integer_mainloop.hpp>
#include <estoc/kernel/gemm/hopper/loader.hpp>
#include <estoc/kernel/gemm/hopper/quantizing_loader.hpp>
#include <estoc/kernel/gemm/hopper/sparse_mainloop.hpp>
#include <estoc/kernel/gemm/hopper/transposing_mainloop.hpp>
#include <estoc/kernel/gemm/hopper/widening_mainloop.hpp>
#include <estoc/tile/pipeline.hpp>

namespace estoc::detail {

/// The grid is (CTAs of a cluster, clusters). Within a cluster, ranks run down M first.
template <HopperGemmConfig Config, class ParamsType>
struct HopperTiling {
  using Params = ParamsType;
  static constexpr int tile_m = Config.tile_m, tile_n = Config.tile_n, tile_k = Config.tile_k();
  static constexpr int cluster_m = Config.cluster_m, cluster_n = Config.cluster_n;
  static constexpr bool ragged_k = Config.ragged_k(),
                        may_be_gated = Config.gated_or_quantized || Config.ragged_columns(), swapped = Config.swapped;
  static constexpr bool slice_major = Config.slice_major;

  ESTOC_DEVICE static std::uint32_t cluster() { return blockIdx.y; }
  ESTOC_DEVICE static std::uint32_t clusters() { return gridDim.y; }
  ESTOC_DEVICE static std::uint32_t rank() { return blockIdx.x; }
  ESTOC_DEVICE static int rank_m() { return static_cast<int>(rank() % cluster_m); }
  ESTOC_DEVICE static int rank_n() { return static_cast<int>(rank() / cluster_m % cluster_n); }

  ESTOC_DEVICE static arch::BoxOrigin corner(const Params& params, const TileIndex& index) {
    // A gate's tiles are half as far apart as they are wide, since each takes its other half from further on.
    const bool halved = may_be_gated && params.epilogue.gated_in_halves();
    const int width = halved && !swapped ? tile_n / 2 : tile_n;
    const int height = halved && swapped ? tile_m / 2 : tile_m;
    return {(index.column * cluster_n + rank_n()) * width, (index.row * cluster_m + rank_m()) * height, index.batch};
  }

  /// A is shared along this CTA's row of the cluster, and B down its column.
  ESTOC_DEVICE static Multicast<cluster_n> a_multicast() {
    constexpr int first_row = ((1 << cluster_m * cluster_n) - 1) / ((1 << cluster_m) - 1);
    return {rank_n(), static_cast<std::uint16_t>(first_row << rank_m())};
  }
  ESTOC_DEVICE static Multicast<cluster_m> b_multicast() {
    return {rank_m(), static_cast<std::uint16_t>(((1 << cluster_m) - 1) << rank_n() * cluster_m)};
  }
};

/// What a kernel that is not quite a GEMM replaces, by naming its own as `Spec::Parts`.
template <class Spec>
struct PartsOf {
  using Params = HopperGemmParams;
  template <class Shared>
  using Loader = TmaLoader<Shared>;

  /// Returns whether it has stored a warp's accumulators, where no matrix could say that they go.
  template <class Acc, class Staging>
  ESTOC_DEVICE static bool scatter(const Params& /*params*/, const Acc& /*acc*/, const Place& /*place*/,
                                   Staging& /*staging*/) {
    return false;
  }
};

template <class Spec>
requires requires { typename Spec::Parts; }
struct PartsOf<Spec> : Spec::Parts {};

/// `Spec::config` is the configuration, because nvcc cannot take the value itself as a kernel's template argument.
template <class Spec>
struct HopperGemmArguments {
  typename PartsOf<Spec>::Params problems[Spec::config.scheduler == Scheduler::list ? most_listed_problems : 1];
  int count;
  typename Spec::Functor functor;
};

/// A CTA's shared memory, and the types that follow from its configuration.
template <class Spec, int Stages>
struct HopperGemmStorage {
  static constexpr HopperGemmConfig config = Spec::config;
  static constexpr int stages = Stages;
  static constexpr bool dense = config.dense();
  static_assert(config.scaled() || config.mainloop == Fp8Mainloop::ping_pong, "only FP8 has a choice of mainloops");
  static_assert(dense || (config.cluster_ctas() == 1 && !config.stream_k));

  using Functor = typename Spec::Functor;
  using Roles = WarpRoles<config>;
  using Parts = PartsOf<Spec>;
  using Loader = typename Parts::template Loader<HopperGemmStorage>;
  using Tiling = HopperTiling<config, typename Parts::Params>;
  using PostedWork = std::conditional_t<config.grouped(), GroupedWork<Tiling>, ListedWork<Tiling>>;
  using TileScheduler =
      std::conditional_t<dense, DenseScheduler<Tiling>, PostedScheduler<PostedWork, HopperGemmArguments<Spec>>>;

  template <DType Type, int Extent, arch::Major Major>
  using Tile = std::conditional_t<Major == arch::Major::k, SharedTile<MmaType<Type>, Extent, config.tile_k()>,
                                  SharedTile<MmaType<Type>, config.tile_k(), Extent>>;
  /// The codes of a narrow weight, or the kept half of a sparse one.
  template <DType Type, class Element = std::conditional_t<config.sparse, MmaType<Type>, std::uint8_t>>
  using PrepackedTile = SharedTile<Element, config.tile_m, config.a_depth_bytes() / sizeof(Element)>;
  template <DType A, DType B>
  struct StageOf {
    std::conditional_t<config.prepacked(), PrepackedTile<A>, Tile<A, config.tile_m, config.a_major>> a;
    Tile<B, config.tile_n, config.b_major> b;
  };
  using Stage = StageOf<config.a, config.b>;
  using ABoxes = BoxesOf<decltype(Stage::a), config, !config.swapped, config.a_major, config.cluster_n>;
  using BBoxes = BoxesOf<decltype(Stage::b), config, config.swapped, config.b_major, config.cluster_m>;
  using AScales =
      std::conditional_t<config.prepacked(), StagedGroups<config.tile_m, config.tile_k() / config.least_group()>,
                         StagedScales<config.tile_m, config.a_scale_group(), config.grouped()>>;
  using BScales = StagedScales<config.tile_n, config.b_scale_group()>;
  using Ring = Pipeline<Stages, Roles::consumer_warps, config.cluster_ctas()>;
  using Acc = Accumulator<config.mma_n(), AccumulatorValue<config.fast ? DType::f32 : config.a>>;
  using Accs = Acc[config.halves()];
  using Partial = PartialAccumulator<Acc, config.halves()>;
  using Store = StagedStore<config.store_columns ? config.store_columns : Acc::columns, config.column_step() ? 2 : 1,
                            config.swapped>;
  using Staging = std::conditional_t<config.gated_or_quantized, GatedQuantStaging, Store>;

  /// Nothing loads once a split tile is multiplied, so the other CTAs' partial accumulators can land on the stages.
  [[nodiscard]] ESTOC_DEVICE Partial* dsmem_partials() { return reinterpret_cast<Partial*>(tiles); }

  Stage tiles[Stages];
  union {
    Staging stores[config.consumer_warps()];
    std::conditional_t<config.ragged_columns(), GatedRows<Acc, config.consumer_warps()>, char> gated_rows;
  };
  // Apart from the tiles, whose alignment would pad each stage's scales to a kibibyte.
  AScales a_scales[config.scaled() || config.prepacked() ? Stages : 1];
  BScales b_scales[config.scaled() ? Stages : 1];
  Ring pipeline;
  arch::Barrier partials_landed[config.consumer_warps()];
  Mailbox<WorkTile> work_tiles;
  [[no_unique_address]] std::conditional_t<config.k_warpgroups == 2, Partial[config.consumer_warps()], std::false_type>
      second_slices;
};

/// Pipelines deeper than nine full stages measured no faster, and up to 3% slower.
template <class Spec, int Stages = estoc::min(9 * 128 / Spec::config.a_depth_bytes(), 24)>
constexpr int stages_that_fit() {
  constexpr int budget = 228 * 1024 / Spec::config.ctas_per_sm - 1024;  // The driver keeps 1 KiB for each CTA.
  if constexpr (sizeof(HopperGemmStorage<Spec, Stages>) <= budget) {
    return Stages;
  } else {
    return stages_that_fit<Spec, Stages - 1>();
  }
}

template <class Spec>
using HopperGemmShared = HopperGemmStorage<Spec, stages_that_fit<Spec>()>;

template <class Shared>
ESTOC_DEVICE void produce(const typename Shared::TileScheduler& scheduler, const HopperGemmParams& params,
                          Shared& shared, int role) {
  constexpr HopperGemmConfig config = Shared::config;
  typename Shared::Ring::Producer pipeline(shared.pipeline);
  if (role == Shared::Roles::loader) {
    if (!arch::elect_one()) return;
    scheduler.for_each([&](const WorkTile& tile) { typename Shared::Loader(scheduler, tile).load(shared, pipeline); });
    if (params.pdl.next_kernel == NextKernel::after_last_load) arch::allow_next_kernel();
    pipeline.finish();
  } else if (config.gatherer_warps() > 0 && role < Shared::Roles::scheduler) {
    const int warp = config.gatherer_warps() > 1 ? role - Shared::Roles::first_gatherer : 0;
    if (warp * warp_threads + lane_index() >= params.gatherers) return;
    if constexpr (config.gatherer_warps() > 0) {
      scheduler.for_each(
          [&](const WorkTile& tile) { gather_tile(scheduler.params(tile), tile, warp, shared, pipeline); });
    }
  } else if (!config.dense() && role == Shared::Roles::scheduler) {
    if constexpr (!config.dense()) {
      scheduler.post_all([&](const WorkTile& guess) { typename Shared::Loader(scheduler, guess).prefetch(); });
    }
  } else if constexpr (config.quantizes) {
    QuantizingLoader<Shared> loader(params, shared, role - Shared::Roles::first_quantizer);
    arch::wait_for_previous_kernel();
    scheduler.for_each([&](const WorkTile& tile) { loader.load(tile, scheduler.column_end(tile)); });
  }
}

template <class Shared>
ESTOC_DEVICE auto mainloop_of() {
  constexpr HopperGemmConfig config = Shared::config;
  if constexpr (config.scaled()) {
    return std::type_identity<Fp8MainloopOf<Shared>>();
  } else if constexpr (config.widens()) {
    return std::type_identity<
        std::conditional_t<config.promotes(), Fp8WideningMainloop<Shared>, WideningMainloop<Shared>>>();
  } else if constexpr (config.sparse) {
    return std::type_identity<SparseMainloop<Shared>>();
  } else if constexpr (config.fast && is_integer(config.a)) {
    return std::type_identity<ScaledIntegerMainloop<Shared>>();
  } else if constexpr (config.transposes_a()) {
    return std::type_identity<TransposingMainloop<Shared>>();
  } else {
    return std::type_identity<PlainMainloop<Shared>>();
  }
}

/// A tile with no K is stored as zeros, and rows past a group's end are not stored at all. If FP8's accumulators were
/// plainly cleared here, ptxas would put most of them in the register bank of the products promoted into them.
template <class Shared>
ESTOC_DEVICE void finish_idle(const WorkTile& tile, typename Shared::Accs& acc) {
  constexpr HopperGemmConfig config = Shared::config;
  const bool keeps = config.promotes() && tile.share.k_tiles.count() > 0;
  ESTOC_UNROLL
  for (auto& half : acc) {
    ESTOC_UNROLL
    for (auto& value : half.values) value = keeps ? value : 0;
  }
}

template <class Shared>
ESTOC_DEVICE void consume(const typename Shared::TileScheduler& scheduler, const HopperGemmParams& params,
                          const typename Shared::Functor& functor, Shared& shared, int warp) {
  constexpr HopperGemmConfig config = Shared::config;
  using Mainloop = typename decltype(mainloop_of<Shared>())::type;
  using Epilogue =
      std::conditional_t<config.gated_or_quantized, GatedQuantEpilogue<Shared>, ElementwiseEpilogue<Shared>>;
  // The first wgmma overwrites the accumulator, but the compiler cannot tell. Where keeping the previous tile's values
  // alive for it would spill registers, they are cleared.
  constexpr bool clears_first = !config.promotes() && (config.grouped() || config.gated_or_quantized);

  typename Mainloop::Reader stages(shared, warp, config.copies_rows() && params.token_rows.present());
  const bool has_epilogue = config.k_warpgroups == 1 || warp < config.consumer_warps();
  if (!has_epilogue) warp -= config.consumer_warps();
  typename Epilogue::Carry carry;
  typename Shared::Accs acc;
  // `finish_idle` reads them.
  if constexpr (config.promotes() && config.grouped() && !config.swapped) {
    ESTOC_UNROLL
    for (auto& half : acc) half.clear();
  }
  scheduler.for_each([&](const WorkTile& tile) __attribute__((always_inline)) {
    Epilogue epilogue(scheduler, tile, shared, warp, carry);
    if constexpr (!std::is_same_v<typename Shared::Functor, Unchanged>) epilogue.start_functor(functor);
    if constexpr (clears_first) acc[0].clear();
    if (scheduler.is_idle(tile, warpgroup_row(warp))) {
      ESTOC_NO_UNROLL
      for (int k_tile = 0; k_tile < tile.share.k_tiles.count(); ++k_tile) stages.release(stages.wait());
      finish_idle<Shared>(tile, acc);
    } else {
      Mainloop mainloop(stages, scheduler, tile, acc);
      epilogue.store_previous_tile(acc);  // In FP8, both of these stores run while a wgmma is in flight.
      stages.unswitch([&]() __attribute__((always_inline)) { mainloop.run(acc); });
      epilogue.store_first_half(acc);
      mainloop.finish(acc);
    }
    if (has_epilogue) epilogue.finish(acc, functor);
  });
  shared.stores[warp].finish();
}

template <class Spec>
__global__ void __launch_bounds__(WarpRoles<Spec::config>::threads, Spec::config.ctas_per_sm)
    hopper_gemm(const __grid_constant__ HopperGemmArguments<Spec> arguments) {
  using Shared = HopperGemmShared<Spec>;
  using Roles = typename Shared::Roles;
  constexpr HopperGemmConfig config = Spec::config;
  const HopperGemmParams& params = arguments.problems[0];
  Shared& shared = arch::held_in_register(arch::shared_memory<Shared>());
  const typename Shared::TileScheduler scheduler(arguments, shared);
  const int warp = warp_index();
  const int role = warp - Roles::consumer_warps;

  // The loader prefetches while the first warps set the barriers up.
  constexpr bool can_split = config.can_split();
  constexpr int storing_warps = config.consumer_warps();
  shared.pipeline.initialize((config.quantizes ? 2 : 1) + params.gatherers, [&] {
    if (role == Roles::loader && arch::elect_one()) {
      if constexpr (Shared::dense) typename Shared::Loader(scheduler, scheduler.first()).prefetch();
      constexpr int reading_warps = Roles::consumer_warps + Roles::quantizers;
      if (!Shared::dense) shared.work_tiles.initialize(reading_warps * warp_threads + 1 + params.gatherers);
    }
    if (can_split && warp < storing_warps && arch::elect_one()) {
      arch::barrier_init(shared.partials_landed[warp], 1);
      arch::fence_barrier_init();
    }
  });

  if (role >= 0) {
    if constexpr (Roles::shifts_registers) arch::shrink_registers<Roles::producer_registers>();
    produce(scheduler, params, shared, role);
  } else {
    if constexpr (Roles::shifts_registers) arch::grow_registers<Roles::consumer_registers>();
    if (params.epilogue.path != StorePath::registers && warp == 0 && arch::elect_one())
      arch::prefetch_tensor_map(params.d);
    arch::wait_for_previous_kernel();
    consume(scheduler, params, arguments.functor, shared, warp);
  }
}

template <class Spec>
cudaError_t launch_hopper_gemm(const cudaLaunchConfig_t& launch, std::span<const HopperGemmParams> problems,
                               const void* functor) {
  // As bytes, since a functor need not have a default constructor.
  alignas(HopperGemmArguments<Spec>) std::byte storage[sizeof(HopperGemmArguments<Spec>)];
  auto& arguments = reinterpret_cast<HopperGemmArguments<Spec>&>(storage);
  std::memcpy(static_cast<void*>(arguments.problems), problems.data(), problems.size_bytes());
  arguments.count = static_cast<int>(problems.size());
  if (functor != nullptr) std::memcpy(static_cast<void*>(&arguments.functor), functor, sizeof(arguments.functor));
  return cudaLaunchKernelEx(&launch, hopper_gemm<Spec>, arguments);
}

/// Compiles the kernel that `Spec::config` describes, whose epilogue ends with a `Spec::Functor`.
template <class Spec>
HopperInstance instantiate() {
  using Shared = HopperGemmShared<Spec>;
  using Staging = typename Shared::Staging;
  using AScales = typename Shared::AScales;
  using BScales = typename Shared::BScales;
  constexpr int partial_bytes = sizeof(typename Shared::Partial);
  HopperInstance instance{.config = Spec::config,
                          .launch = launch_hopper_gemm<Spec>,
                          .count_clusters = count_clusters<hopper_gemm<Spec>>,
                          .threads = Shared::Roles::threads,
                          .stages = Shared::stages,
                          .shared_bytes = sizeof(Shared),
                          .dsmem_partials = sizeof(Shared::tiles) / partial_bytes,
                          .partial_bytes = partial_bytes,
                          .a_boxes = Shared::ABoxes::kind,
                          .b_boxes = Shared::BBoxes::kind,
                          .a_box = Shared::ABoxes::box,
                          .b_box = Shared::BBoxes::box,
                          .b_scale_box = BScales::suits_tma ? BScales::box : Box{}};
  if constexpr (Spec::config.scaled()) instance.a_scale_box = AScales::suits_tma ? AScales::box : Box{};
  if constexpr (!Spec::config.gated_or_quantized) {
    static_assert(Shared::Acc::columns % (Spec::config.swapped ? Staging::Slice::rows : Staging::Slice::columns) == 0);
    instance.d_16bit_box = Staging::Slice::box();
    if (stages_32bit<Staging, typename Shared::Acc> && !Spec::config.swapped) instance.d_32bit_box = Slice32::box();
  }
  return instance;
}

}  // namespace estoc::detail

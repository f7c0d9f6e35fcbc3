// The Hopper GEMM. Blocks are persistent and their warps specialised: one thread loads tiles by TMA, one warp gathers
// the scales that TMA cannot reach, and the consumer warpgroups multiply with wgmma and store the result.
#pragma once

#include <estoc/kernel/hopper_gemm_storage.hpp>
#include <estoc/kernel/hopper_gemm_tiling.hpp>
#include <estoc/tile/tma_copy.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

/// Fills the pipeline's stages.
template <class Spec>
class HopperLoader {
  using Shared = HopperGemmShared<Spec>;
  using Tiling = HopperTiling<Spec>;
  using ALoad = OperandLoad<typename Shared::ATile, Spec::config.a_major, Spec::config.cluster_n>;
  using BLoad = OperandLoad<typename Shared::BTile, Spec::config.b_major, Spec::config.cluster_m>;
  using AScales = typename Shared::AScales;
  using BScales = typename Shared::BScales;
  using Producer = typename Shared::Ring::Producer;
  static constexpr bool swapped = Spec::config.swapped;
  static constexpr bool scaled = Spec::config.scaled();

 public:
  ESTOC_DEVICE HopperLoader(const HopperGemmParams& params, Shared& shared) : params_(params), shared_(shared) {}

  /// By one thread, while the previous kernel may still be running.
  ESTOC_DEVICE void prefetch_tiles(const Job& job) const {
    const ALoad a = a_load(job);
    const BLoad b = b_load(job);
    a.prefetch_map();
    b.prefetch_map();
    if (a_scales_by_tma()) arch::prefetch_tensor_map(params_.a_scale_map);
    if (b_scales_by_tma()) arch::prefetch_tensor_map(params_.b_scale_map);
    for_each_prefetch(
        job,
        [&](int block) {
          a.prefetch(block);
          if (a_scales_by_tma()) arch::tma_prefetch(params_.a_scale_map, a.scale_origin(block));
        },
        [&](int block) {
          b.prefetch(block);
          if (b_scales_by_tma()) arch::tma_prefetch(params_.b_scale_map, b.scale_origin(block));
        });
  }

  /// By one thread.
  ESTOC_DEVICE void load_tiles(Job job) {
    Producer pipeline(shared_.pipeline);
    const int scale_bytes = (a_scales_by_tma() ? AScales::bytes : 0) + (b_scales_by_tma() ? BScales::bytes : 0);
    do {
      const ALoad a = a_load(job);
      const BLoad b = b_load(job);
      // The weights are the caller's B, and the tokens its A.
      const auto load = [&](bool weights, int stage, int block) {
        const arch::Eviction eviction = weights ? params_.weight_eviction : arch::Eviction::normal;
        if (weights == swapped) a.load(shared_.tiles[stage].a, block, pipeline.landing(stage), eviction);
        if (weights != swapped) b.load(shared_.tiles[stage].b, block, pipeline.landing(stage), eviction);
      };
      int preloaded = job.work.first_block;
      if (job.number == TileSchedule::first_job()) {
        const int stages = estoc::min(estoc::min(Shared::stages, job.work.blocks()), params_.head_start.preload_blocks);
        ESTOC_NO_UNROLL
        for (int stage = 0; stage < stages; ++stage) load(true, stage, preloaded++);
        arch::wait_for_previous_kernel();
      }
      ESTOC_NO_UNROLL
      for (int block = job.work.first_block; block < job.work.last_block; ++block) {
        const int stage = pipeline.acquire();
        arch::Barrier& landed = pipeline.expect_bytes(stage, a.bytes() + b.bytes() + scale_bytes);
        if (block >= preloaded) load(true, stage, block);
        load(false, stage, block);
        if (a_scales_by_tma())
          arch::tma_load(&shared_.a_scales[stage], params_.a_scale_map, a.scale_origin(block), landed);
        if (b_scales_by_tma())
          arch::tma_load(&shared_.b_scales[stage], params_.b_scale_map, b.scale_origin(block), landed);
      }
    } while (Tiling::advance(params_.schedule, job));
    if (params_.head_start.next_kernel == NextKernel::after_last_load) arch::allow_next_kernel();
    pipeline.finish();
  }

  /// By the first `params.gatherers` lanes of one warp.
  ESTOC_DEVICE void gather_scales(Job job) {
    Producer pipeline(shared_.pipeline);
    do {
      const typename AScales::Gatherer a(params_.a_scales, job.corner.batch, job.corner.row, !a_scales_by_tma());
      const typename BScales::Gatherer b(params_.b_scales, job.corner.batch, job.corner.column, !b_scales_by_tma());
      if (job.number == TileSchedule::first_job()) {
        for_each_prefetch(
            job, [&](int block) { a.prefetch(block); }, [&](int block) { b.prefetch(block); });
        arch::wait_for_previous_kernel();
      }
      ESTOC_NO_UNROLL
      for (int block = job.work.first_block; block < job.work.last_block; ++block) {
        const int stage = pipeline.acquire();
        a.copy(shared_.a_scales[stage], block);
        b.copy(shared_.b_scales[stage], block);
        pipeline.expect_copies(stage);
      }
    } while (Tiling::advance(params_.schedule, job));
  }

 private:
  [[nodiscard]] ESTOC_DEVICE bool a_scales_by_tma() const {
    return scaled && AScales::suits_tma && params_.a_scales_by_tma;
  }
  [[nodiscard]] ESTOC_DEVICE bool b_scales_by_tma() const {
    return scaled && BScales::suits_tma && params_.b_scales_by_tma;
  }

  [[nodiscard]] ESTOC_DEVICE ALoad a_load(const Job& job) const {
    return {params_.a, job.corner.batch, job.corner.row, params_.rows, Tiling::a_multicast()};
  }

  [[nodiscard]] ESTOC_DEVICE BLoad b_load(const Job& job) const {
    return {params_.b, job.corner.batch, job.corner.column, params_.columns, Tiling::b_multicast()};
  }

  /// Calls `a(block)` and `b(block)` for the job's first K blocks that it is this block's turn to prefetch.
  template <class VisitA, class VisitB>
  ESTOC_DEVICE void for_each_prefetch(const Job& job, VisitA a, VisitB b) const {
    const HeadStart& head_start = params_.head_start;
    const int end = job.work.first_block + estoc::min(job.work.blocks(), head_start.prefetch_blocks);
    ESTOC_NO_UNROLL
    for (int block = job.work.first_block; block < end; ++block) {
      // Turns last two blocks, since L2 may fetch 256 bytes at a time.
      if (((block / 2 ^ job.index.column) & head_start.a_turn_mask) == 0) a(block);
      if (((block / 2 ^ job.index.row) & head_start.b_turn_mask) == 0) b(block);
    }
  }

  const HopperGemmParams& params_;
  Shared& shared_;
};

/// One consumer thread's way through the stages.
template <class Spec>
class HopperMultiplier {
  using Shared = HopperGemmShared<Spec>;
  using Sum = typename Shared::Sum;
  using Scales = ThreadScales<Sum>;
  static constexpr HopperGemmConfig config = Spec::config;
  static constexpr int last_pass = config.passes - 1;
  static constexpr bool overlaps = config.partials == 2;
  static constexpr bool takes_turns = config.takes_turns();

 public:
  using Sums = Sum[config.passes];

  ESTOC_DEVICE HopperMultiplier(Shared& shared, int warp) : shared_(shared), pipeline_(shared.pipeline), warp_(warp) {
    if (takes_turns && group() == 1) end_turn();
  }

  /// 16-bit types. The tensor core sums across blocks, with the next one's products always queued behind this one's.
  ESTOC_DEVICE void multiply(Sum& sum, int blocks) {
    ESTOC_NO_UNROLL
    for (int block = 0; block < blocks; ++block) {
      const int next_stage = pipeline_.wait();
      start(sum, next_stage, 0, block > 0);
      wait_for_products<1>();
      if (block > 0) pipeline_.release(stage_);
      stage_ = next_stage;
    }
    finish_product(sum);
    pipeline_.release(stage_);
  }

  /// FP8. The tensor core keeps about 14 bits of a sum, so each block's is scaled and added in FP32. That takes nearly
  /// as long as the product, so all else is done while a product runs: the loops begin and end with one running.
  /// Under one, `before_last_pass()` is called before that pass's sums are first written, and under another,
  /// `after_first_pass()` once the first of two passes is complete.
  template <class Before, class After>
  ESTOC_DEVICE void multiply_scaled(Sums& sums, int blocks, Before before_last_pass, After after_first_pass) {
    Sum partials[config.partials];
    Sum& even = partials[0];
    Sum& odd = partials[config.partials - 1];
    stage_ = pipeline_.wait();
    start(even, stage_, 0);
    if constexpr (config.passes == 2) {
      sums[0].clear();
      hand_over(sums, even, even, scales(stage_, 0), 0, stage_);
    }
    before_last_pass();
    sums[last_pass].clear();

    // With two sets of partial sums a round is two blocks, so that each set stays in its own registers.
    ESTOC_NO_UNROLL
    for (int block = config.partials; block < blocks; block += config.partials) {
      next_block(sums, even, odd);
      if constexpr (overlaps) next_block(sums, odd, even);
    }
    if constexpr (config.passes == 2) after_first_pass();
    if (overlaps && blocks % 2 == 0) {
      next_block(sums, even, odd);
      finish(sums, odd);
    } else {
      finish(sums, even);
    }
  }

 private:
  [[nodiscard]] ESTOC_DEVICE int group() const { return warp_ / warpgroup_warps; }

  // Left alone, two warpgroups fall into step: both multiply, and then the tensor core idles while both add.
  ESTOC_DEVICE void await_turn() const { arch::named_barrier_sync(1 + group(), 2 * warpgroup_threads); }
  ESTOC_DEVICE void end_turn() const { arch::named_barrier_arrive(2 - group(), 2 * warpgroup_threads); }

  ESTOC_DEVICE void start(Sum& sum, int stage, int pass, bool accumulate = false) const {
    const MmaOperand<typename Shared::ATile, config.a_major> a(shared_.tiles[0].a, group() * wgmma_rows);
    const MmaOperand<typename Shared::BTile, config.b_major> b(shared_.tiles[0].b, pass * Sum::columns);
    constexpr std::uint32_t stage_bytes = sizeof(typename Shared::Stage);
    if constexpr (takes_turns) await_turn();
    start_product(sum, a.moved_by(stage_bytes, stage), b.moved_by(stage_bytes, stage), accumulate);
    if constexpr (takes_turns) end_turn();
  }

  [[nodiscard]] ESTOC_DEVICE Scales scales(int stage, int pass) const {
    return {shared_.a_scales[stage], warp_ * Sum::rows, shared_.b_scales[stage], pass * Sum::columns};
  }

  /// Adds the running product, which is that of `pass`, and starts the next pass, which reads `next_stage`.
  ESTOC_DEVICE void hand_over(Sums& sums, Sum& running, Sum& following, const Scales& factors, int pass,
                              int next_stage) {
    if constexpr (overlaps) start(following, next_stage, (pass + 1) % config.passes);
    finish_product<config.partials - 1>(running);
    if (pass == last_pass) pipeline_.release(stage_, factors.loaded());
    stage_ = next_stage;
    factors.add_scaled(sums[pass], running);
    pin(sums[pass]);
    if constexpr (!overlaps) start(following, next_stage, (pass + 1) % config.passes);
  }

  /// From the last pass of one block running, to the last pass of the next.
  ESTOC_DEVICE void next_block(Sums& sums, Sum& running, Sum& following) {
    const Scales factors = scales(stage_, last_pass);
    const int next_stage = pipeline_.wait();
    const Scales next_factors = scales(next_stage, 0);
    hand_over(sums, running, following, factors, last_pass, next_stage);
    if constexpr (config.passes == 2) hand_over(sums, following, running, next_factors, 0, next_stage);
  }

  ESTOC_DEVICE void finish(Sums& sums, Sum& running) {
    const Scales factors = scales(stage_, last_pass);
    finish_product(running);
    pipeline_.release(stage_, factors.loaded());
    factors.add_scaled(sums[last_pass], running);
  }

  Shared& shared_;
  typename Shared::Ring::Consumer pipeline_;
  int warp_;
  int stage_ = 0;  // The one that the running product reads.
};

/// Returns whether this warp now holds the whole sum along K.
template <class Spec, class Sums>
ESTOC_DEVICE bool add_other_parts(const HopperGemmParams& params, HopperGemmShared<Spec>& shared, int warp,
                                  const Job& job, Sums& sums) {
  constexpr HopperGemmConfig config = Spec::config;
  const TileSchedule& schedule = params.schedule;
  if (schedule.is_whole(job.number)) return true;
  if constexpr (config.can_split()) {
    if (schedule.parts_in_cluster) {
      return add_across_cluster(sums, warp, schedule.parts, shared.inbox(), shared.inbox_landed[warp]);
    }
  }
  if constexpr (config.stream_k) {
    const Work work = schedule.work(job.number);
    const std::uint32_t block = (work.tile - schedule.whole_tiles) * config.cluster_blocks() + blockIdx.x;
    return add_across_grid(sums, block * config.consumer_warps() + warp, work.part, schedule.parts.divisor(),
                           params.workspace);
  }
  return true;
}

/// A consumer warp's life. FP8 products go to other registers than the sums, so a plain tile is stored under them.
template <class Spec>
ESTOC_DEVICE void consume(const HopperGemmParams& params, HopperGemmShared<Spec>& shared, int warp, Job job) {
  using Tiling = HopperTiling<Spec>;
  constexpr HopperGemmConfig config = Spec::config;
  constexpr int last_pass = config.passes - 1;
  HopperMultiplier<Spec> multiplier(shared, warp);
  WarpOutput output(params.epilogue, params.d, shared.stores[warp]);
  typename HopperMultiplier<Spec>::Sums sums;
  arch::BoxOrigin corner;
  bool unstored = false;

  if (params.epilogue.staged && warp == 0 && arch::elect_one()) arch::prefetch_tensor_map(params.d);
  arch::wait_for_previous_kernel();
  do {
    const bool by_pass = output.plain() && (config.passes == 1 || params.schedule.is_whole(job.number));
    if constexpr (config.scaled()) {
      multiplier.multiply_scaled(
          sums, job.work.blocks(),
          [&] {
            if (unstored) output.store_plain(sums, last_pass, corner);
          },
          [&] {
            if (by_pass) output.store_plain(sums, 0, Tiling::warp_corner(job, warp));
          });
    } else {
      multiplier.multiply(sums[0], job.work.blocks());
    }
    corner = Tiling::warp_corner(job, warp);
    // Only a block's last job can be part of a tile.
    unstored = config.scaled() && by_pass && !params.schedule.is_last(job.number);
    if (unstored || !add_other_parts<Spec>(params, shared, warp, job, sums)) continue;
    by_pass ? output.store_plain(sums, last_pass, corner) : output.store(sums, corner);
  } while (Tiling::advance(params.schedule, job));
  output.finish();
}

template <class Spec>
__global__ void __launch_bounds__(Spec::config.threads(), Spec::config.blocks_per_sm)
    hopper_gemm(const __grid_constant__ HopperGemmParams params) {
  constexpr HopperGemmConfig config = Spec::config;
  auto& shared = arch::held_in_register(arch::shared_memory<HopperGemmShared<Spec>>());
  HopperLoader<Spec> loader(params, shared);
  const int warp = warp_index();
  const int loader_warp = warp - config.consumer_warps();
  const Job first = HopperTiling<Spec>::job(params.schedule, TileSchedule::first_job());

  shared.pipeline.initialize(1 + params.gatherers, [&] {
    if (loader_warp == 0 && arch::elect_one()) loader.prefetch_tiles(first);
    if (HopperGemmShared<Spec>::can_split && loader_warp < 0 && arch::elect_one()) {
      arch::barrier_init(shared.inbox_landed[warp], 1);
      arch::fence_barrier_init();
    }
  });

  if (loader_warp >= 0) {
    if constexpr (config.shifts_registers()) arch::shrink_registers<config.loader_registers()>();
    if (loader_warp == 0) {
      if (arch::elect_one()) loader.load_tiles(first);
    } else if (config.scaled() && loader_warp == 1 && lane_index() < params.gatherers) {
      loader.gather_scales(first);
    }
  } else {
    if constexpr (config.shifts_registers()) arch::grow_registers<config.consumer_registers()>();
    consume<Spec>(params, shared, warp, first);
  }
}

}  // namespace estoc::detail

// The Hopper GEMM. Blocks are persistent and their warps specialised: one thread loads tiles by TMA, one warp gathers
// the scales that TMA cannot reach, and the consumer warpgroups multiply with wgmma and store the result.
#pragma once

#include <estoc/kernel/hopper_gemm_loader.hpp>
#include <estoc/tile/warp_output.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

/// One consumer thread's way through the stages.
template <class Spec>
class HopperMultiplier {
  using Shared = HopperGemmShared<Spec>;
  using Sum = typename Shared::Sum;
  static constexpr HopperGemmConfig config = Spec::config;
  static constexpr bool reads_late = config.reads_scales_late();
  using Scales = std::conditional_t<reads_late, LateScales<Sum>, ThreadScales<Sum>>;
  /// A few scales are read a whole product before they are used, so that nothing waits for them.
  static constexpr bool reads_ahead = config.b_scale_group() > 1;
  static constexpr int last_pass = config.passes - 1;
  static constexpr bool overlaps = config.partials == 2;
  static constexpr bool takes_turns = config.takes_turns();

 public:
  using Sums = Sum[config.passes];

  ESTOC_DEVICE HopperMultiplier(Shared& shared, int warp) : shared_(shared), pipeline_(shared.pipeline), warp_(warp) {
    if (takes_turns && group() == 1) end_turn();
  }

  /// Unscaled types. The tensor core sums across blocks, with the next one's products always queued behind this one's.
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
  ESTOC_DEVICE void multiply_scaled(Sums& sums, const Job& job, bool in_turns, Before before_last_pass,
                                    After after_first_pass) {
    const int blocks = job.work.blocks();
    first_scale_ = warp_ * Sum::rows + Shared::AScales::skew(job.corner.row);
    in_turns_ = (config.passes == 1 || in_turns) && !HopperJobs<Spec>::is_idle(job, warpgroup_warps);
    Sum partials[config.partials];
    Sum& even = partials[0];
    Sum& odd = partials[config.partials - 1];
    stage_ = pipeline_.wait();
    start(even, stage_, 0);
    Scales factors = scales(stage_, last_pass);
    if constexpr (config.passes == 2) {
      sums[0].clear();
      hand_over(sums, even, even, scales(stage_, 0), 0, stage_);
    }
    before_last_pass();
    sums[last_pass].clear();

    // With two sets of partial sums a round is two blocks, so that each set stays in its own registers.
    ESTOC_NO_UNROLL
    for (int block = config.partials; block < blocks; block += config.partials) {
      next_block(sums, even, odd, factors);
      if constexpr (overlaps) next_block(sums, odd, even, factors);
    }
    if constexpr (config.passes == 2) after_first_pass();
    if (overlaps && blocks % 2 == 0) {
      next_block(sums, even, odd, factors);
      finish(sums, odd, factors);
    } else {
      finish(sums, even, factors);
    }
  }

  /// For a job in which this warpgroup has nothing to multiply.
  ESTOC_DEVICE void skip(Sums& sums, int blocks) {
    ESTOC_NO_UNROLL
    for (int block = 0; block < blocks; ++block) pipeline_.release(pipeline_.wait());
    ESTOC_UNROLL
    for (Sum& sum : sums) sum.clear();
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
    if (takes_turns && in_turns_) await_turn();
    start_product(sum, a.moved_by(stage_bytes, stage), b.moved_by(stage_bytes, stage), accumulate);
    if (takes_turns && in_turns_) end_turn();
  }

  [[nodiscard]] ESTOC_DEVICE Scales scales(int stage, int pass) const {
    return {shared_.a_scales[stage], first_scale_, shared_.b_scales[stage], pass * Sum::columns};
  }

  /// Adds the running product, which is that of `pass`, and starts the next pass, which reads `next_stage`.
  ESTOC_DEVICE void hand_over(Sums& sums, Sum& running, Sum& following, const Scales& factors, int pass,
                              int next_stage) {
    if constexpr (overlaps) start(following, next_stage, (pass + 1) % config.passes);
    finish_product<config.partials - 1>(running);
    if constexpr (!reads_late) {
      if (pass == last_pass) pipeline_.release(stage_, factors.loaded());
    }
    factors.add_scaled(sums[pass], running);
    pin(sums[pass]);
    if constexpr (!overlaps) start(following, next_stage, (pass + 1) % config.passes);
    // That product overwrites what the additions read, so by now they have had their scales.
    if (reads_late && pass == last_pass) pipeline_.release(stage_);
    stage_ = next_stage;
  }

  /// From the last pass of one block running, to the last pass of the next. `factors` are those of the running product.
  ESTOC_DEVICE void next_block(Sums& sums, Sum& running, Sum& following, Scales& factors) {
    if constexpr (!reads_ahead) factors = scales(stage_, last_pass);
    const int next_stage = pipeline_.wait();
    Scales first = reads_ahead ? scales(next_stage, 0) : factors;
    const Scales last = reads_ahead ? scales(next_stage, last_pass) : factors;
    hand_over(sums, running, following, factors, last_pass, next_stage);
    if constexpr (!reads_ahead) first = scales(next_stage, 0);
    if constexpr (config.passes == 2) hand_over(sums, following, running, first, 0, next_stage);
    factors = last;
  }

  ESTOC_DEVICE void finish(Sums& sums, Sum& running, Scales& factors) {
    if constexpr (!reads_ahead) factors = scales(stage_, last_pass);
    finish_product(running);
    if constexpr (!reads_late) pipeline_.release(stage_, factors.loaded());
    factors.add_scaled(sums[last_pass], running);
    if constexpr (reads_late) {
      arch::fence_async_shared();
      pipeline_.release(stage_);
    }
  }

  Shared& shared_;
  typename Shared::Ring::Consumer pipeline_;
  int warp_;
  bool in_turns_ = false;
  int stage_ = 0;        // The one that the running product reads.
  int first_scale_ = 0;  // Of this warp's rows, in a stage.
};

/// Returns whether this warp now holds the whole sum along K.
template <class Spec, class Sums>
ESTOC_DEVICE bool add_other_parts(const HopperGemmParams& params, HopperGemmShared<Spec>& shared, int warp,
                                  const Job& job, Sums& sums) {
  constexpr HopperGemmConfig config = Spec::config;
  const TileSchedule& schedule = params.schedule;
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

/// A consumer warp's life. FP8 products go to other registers than the sums, so a tile is stored under them.
template <class Spec>
class HopperConsumer {
  using Shared = HopperGemmShared<Spec>;
  using Sum = typename Shared::Sum;
  static constexpr int passes = Spec::config.passes;
  static constexpr bool scaled = Spec::config.scaled();
  static constexpr bool grouped = Spec::config.grouped();
  static constexpr bool custom = !std::is_same_v<typename Spec::Functor, Unchanged>;
  static constexpr bool has_spare_registers = !scaled && Spec::config.shifts_registers();
  using Output = WarpOutput<typename Shared::Staging, Sum, passes>;

 public:
  ESTOC_DEVICE HopperConsumer(const HopperJobs<Spec>& jobs, const typename Spec::Functor& functor, Shared& shared,
                              int warp)
      : jobs_(jobs), functor_(functor), shared_(shared), warp_(warp), multiplier_(shared, warp) {}

  ESTOC_DEVICE void run() {
    jobs_.for_each([&](const Job& job) { run(job); });
    shared_.stores[warp_].finish();
  }

 private:
  [[nodiscard]] ESTOC_DEVICE Output output_of(const Job& job) const {
    return {jobs_.params(job).epilogue, jobs_.params(job).d, shared_.stores[warp_], jobs_.place(job, warp_), grouped};
  }

  ESTOC_DEVICE void run(const Job& job) {
    const Output output = output_of(job);
    const Epilogue& epilogue = output.epilogue;
    const bool idle = jobs_.is_idle(job, warp_);
    const bool by_pass = !idle && !custom && epilogue.plain && output.takes(Route::halves) && jobs_.is_whole(job);
    Finisher<Sum, passes> finisher;
    if (epilogue.prefetches_c) output.prefetch_c();
    if (has_spare_registers && !epilogue.plain) finisher.load_terms(epilogue, output.places());
    if constexpr (grouped && !scaled) sums_[0].clear();
    if (idle) {
      multiplier_.skip(sums_, job.work.blocks());
    } else if constexpr (scaled) {
      multiplier_.multiply_scaled(
          sums_, job, jobs_.params(job).in_turns,
          [&] {
            if (unstored_) output_of(previous_).store_pass(sums_, passes - 1);
          },
          [&] {
            if (by_pass) output.store_pass(sums_, 0);
          });
    } else {
      multiplier_.multiply(sums_[0], job.work.blocks());
    }
    previous_ = job;
    // The tensor core idles from here to the next tile's first product, so the usual way there has few branches.
    unstored_ = scaled && by_pass && jobs_.has_work_after(job, warp_);
    if (unstored_ || !(by_pass || finish(job, output, finisher))) return;
    output.store_pass(sums_, passes - 1);
  }

  /// Does all that a plain tile does not need. Returns whether the last pass is now to be stored.
  ESTOC_DEVICE bool finish(const Job& job, const Output& output, Finisher<Sum, passes>& finisher) {
    if (!jobs_.is_whole(job) && !add_other_parts<Spec>(jobs_.params(job), shared_, warp_, job, sums_)) return false;
    if (!output.epilogue.plain) {
      if constexpr (!has_spare_registers) finisher.load_terms(output.epilogue, output.places());
      finisher.finish(output.epilogue, sums_, output.places(), output.takes(Route::added_words));
    }
    if constexpr (custom) output.apply(functor_, sums_);
    if (!output.takes(Route::halves)) {
      output.store(sums_);
      return false;
    }
    if constexpr (passes == 2) output.store_pass(sums_, 0);
    unstored_ = scaled && jobs_.has_work_after(job, warp_);
    return !unstored_;
  }

  const HopperJobs<Spec>& jobs_;
  const typename Spec::Functor& functor_;
  Shared& shared_;
  int warp_;
  HopperMultiplier<Spec> multiplier_;
  Sum sums_[passes];
  Job previous_{};
  bool unstored_ = false;  // The previous job's last pass.
};

/// The same, where a tile is finished only as a whole.
template <class Spec>
ESTOC_DEVICE void consume_and_mix(const HopperJobs<Spec>& jobs, HopperGemmShared<Spec>& shared, int warp) {
  constexpr bool scaled = Spec::config.scaled();
  HopperMultiplier<Spec> multiplier(shared, warp);
  jobs.for_each([&](const Job& job) {
    typename HopperMultiplier<Spec>::Sums sums;
    if (jobs.is_idle(job, warp)) {
      multiplier.skip(sums, job.work.blocks());
    } else if constexpr (scaled) {
      multiplier.multiply_scaled(
          sums, job, jobs.params(job).in_turns, [] {}, [] {});
    } else {
      multiplier.multiply(sums[0], job.work.blocks());
    }
    const HopperGemmParams& params = jobs.params(job);
    shared.stores[warp].store(params.epilogue, sums, jobs.place(job, warp), params.half_offset);
  });
}

/// The life of the warps that feed the consumers.
template <class Spec>
ESTOC_DEVICE void produce(const HopperJobs<Spec>& jobs, const HopperGemmParams& params, HopperGemmShared<Spec>& shared,
                          int warp) {
  constexpr HopperGemmConfig config = Spec::config;
  using Loader = HopperLoader<Spec>;
  typename HopperGemmShared<Spec>::Ring::Producer pipeline(shared.pipeline);
  if (warp == 0) {
    if (!arch::elect_one()) return;
    jobs.for_each([&](const Job& job) { Loader(jobs, job, shared).load_tiles(pipeline); });
    if (params.head_start.next_kernel == NextKernel::after_last_load) arch::allow_next_kernel();
    pipeline.finish();
  } else if (config.scaled() && warp == 1) {
    if (lane_index() >= params.gatherers) return;
    jobs.for_each([&](const Job& job) { Loader(jobs, job, shared).gather_scales(pipeline); });
  } else if constexpr (config.posts_jobs()) {
    if (warp == config.scheduler_warp())
      jobs.post_all([&](const Job& job) { Loader(jobs, job, shared).prefetch_tiles(); });
  }
}

template <class Spec>
__global__ void __launch_bounds__(Spec::config.threads(), Spec::config.blocks_per_sm)
    hopper_gemm(const __grid_constant__ typename HopperJobs<Spec>::Arguments arguments) {
  constexpr HopperGemmConfig config = Spec::config;
  constexpr bool posted = config.posts_jobs();
  constexpr int consumer_threads = config.consumer_warps() * warp_threads;
  const HopperGemmParams& params = arguments.problems[0];
  auto& shared = arch::held_in_register(arch::shared_memory<HopperGemmShared<Spec>>());
  const HopperJobs<Spec> jobs(arguments, shared.jobs);
  const int warp = warp_index();
  const int loader_warp = warp - config.consumer_warps();

  shared.pipeline.initialize(1 + params.gatherers, [&] {
    if (loader_warp == 0 && arch::elect_one()) {
      posted ? shared.jobs.initialize(consumer_threads + 1 + params.gatherers)
             : HopperLoader<Spec>(jobs, jobs.first(), shared).prefetch_tiles();
    }
    if (HopperGemmShared<Spec>::can_split && loader_warp < 0 && arch::elect_one()) {
      arch::barrier_init(shared.inbox_landed[warp], 1);
      arch::fence_barrier_init();
    }
  });

  if (loader_warp >= 0) {
    if constexpr (config.shifts_registers()) arch::shrink_registers<config.loader_registers()>();
    produce<Spec>(jobs, params, shared, loader_warp);
  } else {
    if constexpr (config.shifts_registers()) arch::grow_registers<config.consumer_registers()>();
    if (params.epilogue.route != Route::direct && warp == 0 && arch::elect_one()) arch::prefetch_tensor_map(params.d);
    arch::wait_for_previous_kernel();
    if constexpr (config.mixes_columns) {
      consume_and_mix<Spec>(jobs, shared, warp);
    } else {
      HopperConsumer<Spec>(jobs, arguments.functor, shared, warp).run();
    }
  }
}

}  // namespace estoc::detail

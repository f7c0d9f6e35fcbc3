// The producers' side of the Hopper GEMM.
#pragma once

#include <estoc/kernel/hopper_gemm_storage.hpp>

namespace estoc::detail {

/// Fills the pipeline's stages for one job.
template <class Spec>
class HopperLoader {
  using Shared = HopperGemmShared<Spec>;
  using Jobs = HopperJobs<Spec>;
  using ALoad = typename Shared::ALoad;
  using BLoad = typename Shared::BLoad;
  using AScales = typename Shared::AScales;
  using BScales = typename Shared::BScales;
  using Producer = typename Shared::Ring::Producer;
  static constexpr bool swapped = Spec::config.swapped;
  static constexpr bool scaled = Spec::config.scaled();
  static constexpr bool posted = Spec::config.posts_jobs();

 public:
  ESTOC_DEVICE HopperLoader(const Jobs& jobs, const Job& job, Shared& shared)
      : params_(jobs.params(job)), job_(job), row_end_(jobs.row_end(job)), shared_(shared) {}

  /// By one thread, while the previous kernel may still be running.
  ESTOC_DEVICE void prefetch_tiles() const {
    const ALoad a = a_load();
    const BLoad b = b_load();
    a.prefetch_map();
    b.prefetch_map();
    if (a_scales_by_tma()) arch::prefetch_tensor_map(params_.a_scale_map);
    if (b_scales_by_tma()) arch::prefetch_tensor_map(params_.b_scale_map);
    for_each_prefetch(
        [&](int block) {
          a.prefetch(block);
          if (a_scales_by_tma()) arch::tma_prefetch(params_.a_scale_map, a_scale_origin(block));
        },
        [&](int block) {
          b.prefetch(block);
          if (b_scales_by_tma()) arch::tma_prefetch(params_.b_scale_map, b_scale_origin(block));
        });
  }

  /// By one thread.
  ESTOC_DEVICE void load_tiles(Producer& pipeline) const {
    const int scale_bytes = (a_scales_by_tma() ? AScales::bytes : 0) + (b_scales_by_tma() ? BScales::bytes : 0);
    const ALoad a = a_load();
    const BLoad b = b_load();
    // The weights are the caller's B, and the tokens its A.
    const auto load = [&](bool weights, int stage, int block) {
      const arch::Eviction eviction = weights ? params_.weight_eviction : arch::Eviction::normal;
      if (weights == swapped) a.load(shared_.tiles[stage].a, block, pipeline.landing(stage), eviction);
      if (weights != swapped) b.load(shared_.tiles[stage].b, block, pipeline.landing(stage), eviction);
    };
    int preloaded = job_.work.first_block;
    if (Jobs::is_first(job_)) {
      const int stages = estoc::min(estoc::min(Shared::stages, job_.work.blocks()), params_.head_start.preload_blocks);
      ESTOC_NO_UNROLL
      for (int stage = 0; stage < stages && !posted; ++stage) load(true, stage, preloaded++);
      arch::wait_for_previous_kernel();
    }
    ESTOC_NO_UNROLL
    for (int block = job_.work.first_block; block < job_.work.last_block; ++block) {
      const int stage = pipeline.acquire();
      arch::Barrier& landed = pipeline.expect_bytes(stage, a.bytes() + b.bytes() + scale_bytes);
      if (block >= preloaded) load(true, stage, block);
      load(false, stage, block);
      if (a_scales_by_tma())
        arch::tma_load(&shared_.a_scales[stage], params_.a_scale_map, a_scale_origin(block), landed);
      if (b_scales_by_tma())
        arch::tma_load(&shared_.b_scales[stage], params_.b_scale_map, b_scale_origin(block), landed);
    }
  }

  /// By the first `params.gatherers` lanes of one warp.
  ESTOC_DEVICE void gather_scales(Producer& pipeline) const {
    const arch::BoxOrigin& corner = job_.corner;
    const int gap = Spec::config.mixes_columns ? params_.half_offset - Spec::config.tile_n / 2 : 0;
    const typename AScales::Gatherer a(params_.a_scales, corner.batch, corner.row, 0, !a_scales_by_tma());
    const typename BScales::Gatherer b(params_.b_scales, corner.batch, corner.column, gap, !b_scales_by_tma());
    if (Jobs::is_first(job_)) {
      if (!posted) for_each_prefetch([&](int block) { a.prefetch(block); }, [&](int block) { b.prefetch(block); });
      arch::wait_for_previous_kernel();
    }
    ESTOC_NO_UNROLL
    for (int block = job_.work.first_block; block < job_.work.last_block; ++block) {
      const int stage = pipeline.acquire();
      a.copy(shared_.a_scales[stage], block);
      b.copy(shared_.b_scales[stage], block);
      pipeline.expect_copies(stage);
    }
  }

 private:
  [[nodiscard]] ESTOC_DEVICE bool a_scales_by_tma() const {
    return scaled && AScales::suits_tma && params_.a_scales_by_tma;
  }
  [[nodiscard]] ESTOC_DEVICE bool b_scales_by_tma() const {
    return scaled && BScales::suits_tma && params_.b_scales_by_tma;
  }

  // A map of scales has a row for each K block.
  [[nodiscard]] ESTOC_DEVICE arch::BoxOrigin a_scale_origin(int block) const {
    return {job_.corner.row - AScales::skew(job_.corner.row), block, job_.corner.batch};
  }
  [[nodiscard]] ESTOC_DEVICE arch::BoxOrigin b_scale_origin(int block) const {
    return {job_.corner.column, block, job_.corner.batch};
  }

  [[nodiscard]] ESTOC_DEVICE ALoad a_load() const {
    return {
        params_.a, {job_.corner.batch, job_.corner.row, row_end_, 0, job_.first_k, job_.end_k}, Jobs::a_multicast()};
  }

  [[nodiscard]] ESTOC_DEVICE BLoad b_load() const {
    return {params_.b,
            {job_.corner.batch, job_.corner.column, params_.columns, params_.half_offset, job_.first_k, job_.end_k},
            Jobs::b_multicast()};
  }

  /// Calls `a(block)` and `b(block)` for the job's first K blocks that it is this block's turn to prefetch.
  template <class VisitA, class VisitB>
  ESTOC_DEVICE void for_each_prefetch(VisitA a, VisitB b) const {
    const HeadStart& head_start = params_.head_start;
    const int end = job_.work.first_block + estoc::min(job_.work.blocks(), head_start.prefetch_blocks);
    ESTOC_NO_UNROLL
    for (int block = job_.work.first_block; block < end; ++block) {
      // Turns last two blocks, since L2 may fetch 256 bytes at a time.
      if (((block / 2 ^ job_.index.column) & head_start.a_turn_mask) == 0) a(block);
      if (((block / 2 ^ job_.index.row) & head_start.b_turn_mask) == 0) b(block);
    }
  }

  const HopperGemmParams& params_;
  const Job& job_;
  int row_end_;
  Shared& shared_;
};

}  // namespace estoc::detail

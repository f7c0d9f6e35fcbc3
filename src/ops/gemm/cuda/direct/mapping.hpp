// How the direct GEMM kernel's threads lie on a problem, and what memory they touch together.
#pragma once

#include <estoc/kernel/gemm/direct/config.hpp>

#include "ops/gemm/cuda/kernel_problem.hpp"

namespace estoc::detail {

class DirectMapping {
 public:
  /// Of the four ways to order the threads, it takes that in which a warp touches the fewest cache lines.
  DirectMapping(const KernelProblem& problem, const DirectGemmConfig& config, int lane_count, int slices);

  static constexpr int line_bytes = 128, sector_bytes = 32;

  std::int64_t row_patches;
  std::int64_t column_patches;
  std::int64_t patches;  // Of one slice.
  KLanes lanes;
  bool follows_rows = false;

  [[nodiscard]] std::int64_t ctas_per_slice() const { return ceil_div(patches, lanes.outputs()); }
  /// Of K, in each thread.
  [[nodiscard]] std::int64_t steps() const { return ceil_div(slice_depth_, lanes.count()); }
  /// The lines or sectors that a warp's loads of one step touch.
  [[nodiscard]] double pieces_loaded(int piece_bytes) const;
  [[nodiscard]] double sectors_stored() const;
  /// About how many sectors a warp's store writes only in part, for each sector's worth of D.
  [[nodiscard]] double split_share() const;
  /// The lines or sectors that a CTA fetches into L1.
  [[nodiscard]] double pieces_fetched(int piece_bytes) const;

 private:
  /// How far some neighbouring threads reach along each axis.
  struct Reach {
    double lanes;
    double rows;
    double columns;
    double batches;
  };

  [[nodiscard]] Reach reach_of(int threads) const;

  const KernelProblem& problem_;
  const DirectGemmConfig& config_;
  std::int64_t slice_depth_;
};

}  // namespace estoc::detail

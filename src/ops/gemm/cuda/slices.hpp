// Split-K across the whole GPU, for a long K with few tiles. Any kernel multiplies slices of K into partial sums in the
// workspace, and a second kernel adds them and applies the epilogue.
#pragma once

#include <vector>

#include <estoc/kernel/common/params.hpp>

#include "core/workspace.hpp"
#include "ops/gemm/cuda/pricing.hpp"

namespace estoc::detail {

/// A kernel's work without slices.
struct UnslicedWork {
  std::int64_t tiles = 0;
  std::int64_t k_tiles = 0;
  std::int64_t capacity = 0;  // The tiles that may run at once,
  int per_sm = 1;             // and so many on each SM.
  int least_k_tiles = 2;      // That make a slice worth its partial sums.
};

/// The numbers of slices, from 2 on, with which the tiles fill the SMs. None leaves a slice empty.
std::vector<int> slice_counts(const GemmProblem& problem, const UnslicedWork& work);

/// An epilogue finds its scales by the matrix of D, which with slices is no longer the batch.
bool can_be_sliced(const GemmProblem& problem);

/// Slices are whole K tiles.
KSlices k_slices(const GemmProblem& problem, int slices, int tile_k);

/// With one slice, it changes nothing and takes no memory.
class SlicedGemm {
 public:
  SlicedGemm(const GemmProblem& problem, int slices, WorkspaceArena& arena);

  /// What the first kernel computes. Its D has `slices` times as many matrices as it has batches.
  [[nodiscard]] GemmProblem first_step() const;
  /// Queues the second kernel.
  void finish(Stream stream) const;
  /// What slicing adds to the first kernel's time.
  [[nodiscard]] double microseconds(const Pricing& pricing) const;

 private:
  [[nodiscard]] std::int64_t elements() const { return problem_.batches * problem_.m * problem_.n; }

  const GemmProblem& problem_;
  int slices_;
  Matrix partials_;
};

}  // namespace estoc::detail

// A convolution as the Hopper GEMM's host code sees it, and what its loader needs besides.
#pragma once

#include <estoc/tile/tensor_map.hpp>

#include "ops/conv/cuda/hopper/params.hpp"
#include "ops/conv/problem.hpp"
#include "ops/gemm/problem.hpp"

namespace estoc::detail {

/// Of a forward pass or a weight gradient, whose operands have aligned channels.
class ConvAsGemm {
 public:
  ConvAsGemm(const ConvProblem& problem, const HopperInstance& instance);

  /// Why the kernel cannot load or store it; empty if it can.
  [[nodiscard]] std::string refusal() const;
  /// Its A and B are never read. They have the extents of the real ones, and about their size in memory.
  [[nodiscard]] GemmProblem gemm() const;
  [[nodiscard]] Im2colParams params() const;
  [[nodiscard]] bool scatters() const { return !d_.present(); }

 private:
  [[nodiscard]] bool of_weights() const { return problem_.pass == ConvPass::weight_gradient; }
  [[nodiscard]] bool filters_contiguous() const;
  [[nodiscard]] std::int64_t chunks() const { return ceil_div(problem_.channels, instance_.config.tile_k()); }
  [[nodiscard]] int rank() const;
  /// Shaped like the output, if its elements are evenly spaced, and else absent.
  [[nodiscard]] Matrix matrix_of(const ConvTensor& tensor) const;
  /// Calls `visit(x as a tensor of its rank, the filter's positions)`.
  template <class Visit>
  auto with_x(Visit visit) const;
  /// The tensor of `Im2colParams::other`, and the coordinate in it of the first tap.
  [[nodiscard]] std::pair<TmaTensor<4>, std::int64_t> other_operand() const;

  const ConvProblem& problem_;
  const HopperInstance& instance_;
  bool batch_is_tap_ = false;
  Matrix d_;
  Matrix c_;
};

}  // namespace estoc::detail

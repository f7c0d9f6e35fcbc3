// The host's side of an author's kernel: the Hopper GEMM, with the arguments and the scratch memory of its extras.
#pragma once

#include "ops/gemm/cuda/hopper/custom_check.hpp"
#include "ops/gemm/cuda/hopper/entry.hpp"

namespace estoc::detail {

/// The `functor` of each problem that it runs points to the `CustomProblem`.
class CustomKernel final : public Kernel<GemmProblem> {
 public:
  explicit CustomKernel(const CustomInstance& instance);

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override;
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override;
  void run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const override;

  [[nodiscard]] std::span<const ExtraKind> extras() const { return instance_.extras; }
  /// Queues the second kernel of each reduction.
  void combine_partials(const CustomProblem& custom, Stream stream) const;

 private:
  [[nodiscard]] PartialResults partial_results(const GemmProblem& problem, ExtraRole role) const;
  [[nodiscard]] ExtraParams reduction_params(const GemmProblem& problem, const ExtraKind& kind,
                                             WorkspaceArena& arena) const;
  [[nodiscard]] ExtraParams tensor_params(const KernelProblem& problem, ExtraRole role, const Matrix& matrix) const;

  CustomInstance instance_;
  HopperGemm gemm_;
};

}  // namespace estoc::detail

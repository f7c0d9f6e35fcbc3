// A kernel that multiplies a copy of the weight serves a large one panel by panel, all in the same scratch memory.
#pragma once

#include "core/kernel.hpp"
#include "ops/gemm/problem.hpp"

namespace estoc::detail {

class InPanels final : public Kernel<GemmProblem> {
 public:
  /// Whether the kernel would copy a problem's weight.
  using Copies = bool (*)(const GemmProblem&);

  InPanels(const Kernel<GemmProblem>& kernel, Copies copies);

  [[nodiscard]] bool considers(const GemmProblem& problem) const override;
  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override;
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override;
  void run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const override;
  [[nodiscard]] std::string workspace_need(const GemmProblem& problem) const override;

 private:
  const Kernel<GemmProblem>& kernel_;
  Copies copies_;
};

}  // namespace estoc::detail

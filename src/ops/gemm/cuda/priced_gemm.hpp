// A GEMM kernel for the GPU whose prices come from coefficients that scripts/fit_cost_model.py can fit.
#pragma once

#include "ops/gemm/cuda/slices.hpp"
#include "ops/gemm/kernel.hpp"
#include "ops/gemm/panels.hpp"

namespace estoc::detail {

class PricedGemm : public GemmKernel {
 public:
  using GemmKernel::GemmKernel;

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const final {
    std::vector<Offer> all;
    for (const Schedule& schedule : schedules(problem)) {
      if (schedule.slices == 1 || can_be_sliced(problem)) all.push_back(offer(problem, schedule));
    }
    return all;
  }

  [[nodiscard]] Offer offer(const GemmProblem& problem, const Schedule& schedule,
                            const CostCoefficients& fitted = {}) const {
    WorkspaceArena arena(nullptr);
    const GemmProblem first = SlicedGemm(problem, schedule.slices, arena).first_step();
    const Pricing pricing{gpu::usable(problem.device), active_clusters(schedule, problem.device.index), fitted};
    const std::size_t scratch = scratch_bytes(first, schedule);
    return {schedule, price(problem, schedule, pricing), arena.used() + scratch, Panels(problem).all_fit_in(scratch)};
  }

  /// How long the call takes, back to back with others, with its operands in memory and not in L2.
  [[nodiscard]] double price(const GemmProblem& problem, const Schedule& schedule, const Pricing& pricing) const {
    WorkspaceArena arena(nullptr);
    const SlicedGemm sliced(problem, schedule.slices, arena);
    return microseconds(sliced.first_step(), schedule, pricing) + sliced.microseconds(pricing);
  }

  [[nodiscard]] virtual int active_clusters(const Schedule& /*schedule*/, int /*gpu_index*/) const { return 0; }

 private:
  /// They do not depend on the coefficients, so a refit leaves every candidate's name valid.
  [[nodiscard]] virtual std::vector<Schedule> schedules(const GemmProblem& problem) const = 0;
  // These two leave out what slicing adds. The price asks nothing of the GPU.
  [[nodiscard]] virtual double microseconds(const GemmProblem& problem, const Schedule& schedule,
                                            const Pricing& pricing) const = 0;
  [[nodiscard]] virtual std::size_t scratch_bytes(const GemmProblem& /*problem*/, const Schedule& /*schedule*/) const {
    return 0;
  }
};

}  // namespace estoc::detail

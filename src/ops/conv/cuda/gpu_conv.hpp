// What the entries of all the GPU's convolution kernels share: copies of the operands first, and then a launch for each
// phase. So a kernel sees only forward passes and weight gradients, whose sums have terms.
#pragma once

#include <functional>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "ops/conv/cuda/queue.hpp"

namespace estoc::detail {

class GpuConv : public Kernel<ConvProblem> {
 public:
  /// `type` is that of the operands.
  GpuConv(std::string name, std::string description, Family family, DType type)
      : Kernel(std::move(name), Device::Kind::cuda, std::move(description), family), type_(type) {}

  [[nodiscard]] bool considers(const ConvProblem& problem) const final {
    return problem.operand_type() == type_ && serves(problem);
  }
  [[nodiscard]] std::string refusal(const ConvProblem& problem) const final;
  [[nodiscard]] std::vector<Offer> offers(const ConvProblem& problem) const final;
  void run(const ConvProblem& problem, const Schedule& schedule, const Resources& resources) const final;

 protected:
  [[nodiscard]] DType type() const { return type_; }

  /// Whether its pass and its arithmetic are the kernel's.
  [[nodiscard]] virtual bool serves(const ConvProblem& problem) const = 0;
  /// Points the problem at copies of the operands that the kernel cannot read where they are.
  virtual void copy_operands(ConvProblem& /*problem*/, ConvQueue& /*queue*/) const {}
  [[nodiscard]] virtual std::string phase_refusal(const ConvProblem& phase) const = 0;
  /// For a problem of one phase. Those of any other all have the default one.
  [[nodiscard]] virtual std::vector<Schedule> schedules(const ConvProblem& /*phase*/) const { return {{}}; }
  virtual void queue_phase(const ConvProblem& phase, const Schedule& schedule, ConvQueue& queue) const = 0;

 private:
  /// Queues the copies, and the phases whose sums have no terms. It visits the others.
  void walk(ConvProblem problem, ConvQueue& queue, const std::function<void(const ConvProblem&)>& visit) const;

  DType type_;
};

}  // namespace estoc::detail

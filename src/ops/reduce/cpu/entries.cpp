#include "core/manifest.hpp"
#include "cpu/target.hpp"
#include "ops/reduce/cpu/driver.hpp"

namespace estoc::detail {
namespace {

class VectorReducer final : public cpu::TargetKernel<StreamingKernel<ReduceProblem>> {
 public:
  explicit VectorReducer(const cpu::Target& target)
      : TargetKernel(target, "reduce", "Any types, axes and strides, combined pairwise") {}

  [[nodiscard]] std::string refusal(const ReduceProblem& problem) const override {
    return problem.reduced.count == 0 ? "a reduced axis is empty" : TargetKernel::refusal(problem);
  }

  void run(const ReduceProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    cpu::reduce(problem, routines().reduce);
  }
};

}  // namespace

void add_cpu_reduce(Manifest& manifest) {
  for (const cpu::Target& target : cpu::targets) manifest.add<VectorReducer>(target);
}

}  // namespace estoc::detail

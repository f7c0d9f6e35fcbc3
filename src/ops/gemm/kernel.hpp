#pragma once

#include "core/kernel.hpp"
#include "ops/gemm/problem.hpp"

namespace estoc::detail {

class GemmKernel : public Kernel<GemmProblem> {
 public:
  using Kernel::Kernel;

  /// Few kernels fuse SwiGLU or an FP8 output. The others serve such a problem through then_finish.cpp's wrapper.
  [[nodiscard]] bool considers(const GemmProblem& problem) const override {
    return !problem.gated_or_quantized() && takes_operands_of(problem);
  }

 protected:
  [[nodiscard]] virtual bool takes_operands_of(const GemmProblem& problem) const {
    return problem.has_ordinary_operands();
  }
};

}  // namespace estoc::detail

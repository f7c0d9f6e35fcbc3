// A Hopper GEMM kernel that an author compiled, through `custom_gemm`.
#include <estoc/kernel/gemm/hopper/custom_entry.hpp>

#include "core/dispatch.hpp"
#include "ops/gemm/call.hpp"
#include "ops/gemm/cuda/hopper/entry.hpp"

namespace estoc::detail {

CustomEntry::CustomEntry(const HopperInstance& instance) : kernel_(std::make_shared<const HopperGemm>(instance)) {}

void CustomEntry::run(const void* functor, Operand a, Operand b, Operand d, const GemmOptions& options) const {
  constexpr std::string_view call = "custom_gemm";
  GemmProblem problem = checked_gemm(call, a, b, d, options);
  const auto refuse = [&](const auto&... reason) { fail<Error::Kind::unsupported>(call, ": ", reason...); };
  if (problem.device.kind != Device::Kind::cuda) {
    refuse("the operands are on ", problem.device, ", but they must be on a GPU");
  }
  if (problem.gated_or_quantized()) refuse("the problem has SwiGLU or an FP8 d, but a functor can follow neither");
  if (problem.picks_rows()) refuse("the problem has a_rows or d_rows, but it must not");
  if (!problem.has_ordinary_operands())
    refuse("the problem has narrow or sparse weights, or quantize_a, but it must not");
  if (!options.kernel.empty()) {
    refuse("kernel is \"", options.kernel, "\", but the template's arguments choose the kernel");
  }
  problem.math = Math::tf32;
  problem.functor = functor;
  CallOptions common = CallOptions::of(call, options);
  common.own_kernel = kernel_.get();
  common.tuning = nullptr;  // A table's choices were measured on the library's kernels.
  dispatch(problem, common);
}

}  // namespace estoc::detail

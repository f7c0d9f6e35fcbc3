// A Hopper GEMM kernel that an author compiled, through `custom_gemm`.
#include <estoc/kernel/gemm/hopper/custom_entry.hpp>

#include "core/dispatch.hpp"
#include "ops/gemm/cuda/hopper/custom_kernel.hpp"

namespace estoc::detail {

CustomEntry::CustomEntry(const CustomInstance& instance) : kernel_(std::make_shared<const CustomKernel>(instance)) {}

void CustomEntry::run(const CustomCall& call) const {
  CustomProblem custom = checked_custom_gemm(call, kernel_->extras());
  // Even a product with no elements has reductions to write, of no terms.
  if (custom.product.empty()) return kernel_->combine_partials(custom, call.options.stream);

  custom.product.functor = &custom;
  CallOptions common = CallOptions::of(custom_gemm_name, call.options);
  common.own_kernel = kernel_.get();
  common.tuning = nullptr;  // A table's choices were measured on the library's kernels.
  dispatch(custom.product, common);
}

}  // namespace estoc::detail

#include "ops/gemm/cuda/code_arithmetic.hpp"

namespace estoc::detail {
namespace {

/// Whether Hopper's kernels can leave A's scales to the epilogue.
bool has_tokens_for_wgmma(const KernelProblem& problem) {
  const ScaledMatrix& a = problem.a;
  return a.is_values_and_scales() && (!a.scales.present() || a.columns.count(problem.k) == 1) &&
         problem.has_simple_blocks() && !problem.grouping.along_k();
}

/// W8A8, with no scale that changes along K, and with sums that cannot overflow.
bool suits_integer_wgmma(const KernelProblem& problem) {
  ScaledMatrix b = problem.b;
  if (b.tensor_scale.row_stride == 0) b.tensor_scale = {};
  return problem.a.values.type == DType::s8 && b.values.type == DType::s8 && b.is_values_and_scales() &&
         (!b.scales.present() || b.rows.count(problem.k) == 1) && problem.k <= INT32_MAX / (128 * 128) &&
         has_tokens_for_wgmma(problem) && !problem.grouping.present() &&
         gpu_info(problem.device.index).compute_capability == 90;
}

}  // namespace

bool is_prepacked_for_wgmma(const KernelProblem& problem) {
  const DType a = problem.a.values.type;
  const ScaledMatrix& b = problem.b;
  const bool types_suit = b.for_fp8 ? a == DType::e4m3 && !problem.grouping.present()
                                    : size_of(b.scales.type) == 1 || size_in_bits(a) == 8 || b.scales.type == a;
  return b.shuffled == MatrixAxis::rows && types_suit && has_tokens_for_wgmma(problem);
}

Arithmetic arithmetic_of_codes(const KernelProblem& problem) {
  const DType a = problem.a.values.type;
  const ScaledMatrix& b = problem.b;
  if (problem.has_f64()) return {DType::f64, DType::f64};
  if (size_in_bits(a) > 8 || suits_integer_wgmma(problem) || (b.for_fp8 && is_prepacked_for_wgmma(problem))) {
    return {a, a};
  }
  // Either type holds every code, and every 8-bit activation, exactly.
  const DType wide = b.shuffled != MatrixAxis::none && b.scales.type == DType::f16 ? DType::f16 : DType::bf16;
  return {wide, wide};
}

}  // namespace estoc::detail

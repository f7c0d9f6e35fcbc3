#include "cuda/hopper/refusal.hpp"

#include "cuda/factor.hpp"
#include "message.hpp"

namespace estoc::detail {
namespace {

std::string grouping_refusal(const KernelProblem& problem, const HopperGemmConfig& config) {
  const Grouping& grouping = problem.grouping;
  if (grouping.present() != config.grouped()) {
    return config.grouped() ? "the problem has no groups, but it must" : "the problem has groups, but it must not";
  }
  if (config.grouped() && !config.scaled() && grouping.along_k() != config.ragged_k()) {
    return config.ragged_k() ? "the groups are of rows, but they must be along K"
                             : "the groups are along K, but they must be of rows";
  }
  return {};
}

std::string factor_refusal(bool is_a, const Factor& factor, int scale_group, const HopperGemmConfig& config) {
  const ScaledMatrix& matrix = factor.matrix;
  const char* const name = is_a ? "a" : "b";
  // Any other operand that needs a copy might as well have a K-major one.
  if (factor.major == arch::Major::mn && !config.ragged_k() && !factor.readable()) {
    return message(name, " must be contiguous along M or N, with its address and strides multiples of 16 bytes");
  }
  if (!matrix.scales.present() || config.a == DType::f32) return {};
  if (!config.scaled()) return message(name, " has scales, which only FP8 kernels apply");
  const auto blocks_refusal = [&](const Blocking& blocking, int group, std::int64_t extent, const char* axis) {
    if (blocking.uniform_over(group, extent)) return std::string();
    return message(name, " has scale blocks of ", blocking.block, " from origin ", blocking.origin, " along ", axis,
                   ", but both must be multiples of ", group);
  };
  const std::string along_k = blocks_refusal(matrix.columns, config.block_k(), factor.depth, "K");
  return along_k.empty() ? blocks_refusal(matrix.rows, scale_group, factor.extent, is_a ? "M" : "N") : along_k;
}

std::string mixing_refusal(const KernelProblem& problem, const HopperGemmConfig& config) {
  if (!problem.mixes_columns()) return "the problem has neither SwiGLU nor an FP8 d, but it must have one";
  const std::int64_t width = problem.gated() ? problem.n / 2 : problem.n;
  if (problem.d.type == DType::f32 || width % 16 != 0 || !suits_tma(problem.d, problem.m, width, problem.batches)) {
    return "d must be 8-bit or 16-bit, with contiguous and aligned rows that are a multiple of 16 wide";
  }
  const int group = config.b_scale_group();
  if (problem.gated() && problem.b.scales.present() && problem.b.columns.count(problem.n) > 1 && width % group != 0) {
    return message("the gate is ", width, " wide, but b's scales need a multiple of ", group);
  }
  return {};
}

}  // namespace

std::string hopper_refusal(const KernelProblem& problem, const HopperGemmConfig& config) {
  const int capability = gpu_info(problem.device.index).compute_capability;
  if (capability != 90) return message("the GPU is sm_", capability, ", but it must be sm_90");
  std::string reason = problem.refusal(arithmetic_of(config), config.tile_m, config.tile_n);
  if (reason.empty() && problem.k == 0) reason = "K is 0, but it must be at least 1";
  if (reason.empty()) reason = grouping_refusal(problem, config);
  if (reason.empty())
    reason = factor_refusal(!problem.transposed, factor_a(problem, config.a_major), config.a_scale_group(), config);
  if (reason.empty())
    reason = factor_refusal(problem.transposed, factor_b(problem, config.b_major), config.b_scale_group(), config);
  if (reason.empty() && config.mixes_columns) reason = mixing_refusal(problem, config);
  if (reason.empty() && config.depth_bytes < 128 && problem.allowance.batch_invariant &&
      problem.scales_uniform_over(2 * config.block_k())) {
    reason = "batch_invariant is set, and a kernel with deeper stages would round differently";
  }
  return reason;
}

}  // namespace estoc::detail

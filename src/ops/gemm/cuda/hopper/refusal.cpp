// Why a Hopper GEMM kernel cannot serve a problem.
#include "ops/gemm/cuda/hopper/entry.hpp"

namespace estoc::detail {
namespace {

std::string grouping_refusal(const KernelProblem& problem, const HopperGemmConfig& config) {
  const Grouping& grouping = problem.grouping;
  // A gather without groups is one group.
  if ((grouping.present() || problem.a_rows.present()) != config.grouped()) {
    return config.grouped() ? "the problem has no groups, but it must" : "the problem has groups, but it must not";
  }
  if (config.grouped() && (!config.scaled() || config.swapped) && grouping.along_k() != config.ragged_k()) {
    return config.ragged_k() ? "the groups are of rows, but they must be along K"
                             : "the groups are along K, but they must be of rows";
  }
  return {};
}

std::string operand_refusal(bool is_a, const GemmOperand& operand, int scale_group, const HopperGemmConfig& config) {
  const ScaledMatrix& matrix = operand.matrix;
  const char* const name = is_a ? "a" : "b";
  // Any other operand that needs a copy might as well have a K-major one.
  if (operand.major == arch::Major::mn && !config.ragged_k() && !operand.readable()) {
    return message(name, " must be contiguous along M or N, with its address and strides multiples of 16 bytes");
  }
  if (!matrix.scales.present() || config.a == DType::f32) return {};
  if (config.scales_tokens()) {
    const bool constant = matrix.columns.count(operand.depth) == 1;
    const bool divisible = matrix.rows.count(operand.extent) == 1 || matrix.rows.block <= INT32_MAX;
    return constant && divisible ? "" : message(name, " must have one scale for all of K, in blocks of under 2^31");
  }
  if (!is_fp8(config.a)) return message(name, " has scales, which only FP8 kernels apply");
  const auto blocks_refusal = [&](const Blocking& blocking, int group, std::int64_t extent, const char* axis) {
    if (blocking.uniform_over(group, extent)) return std::string();
    return message(name, " has scale blocks of ", blocking.block, " from origin ", blocking.origin, " along ", axis,
                   ", but both must be multiples of ", group);
  };
  const std::string along_k = blocks_refusal(matrix.columns, config.tile_k(), operand.depth, "K");
  return along_k.empty() ? blocks_refusal(matrix.rows, scale_group, operand.extent, is_a ? "M" : "N") : along_k;
}

/// In the kernel's terms, the activations are B.
std::string conversion_refusal(const KernelProblem& problem, const HopperGemmConfig& config) {
  if (config.sparse) {
    if (problem.a.values.type != config.a)
      return message("b is ", problem.a.values.type, ", but it must be ", config.a);
    return problem.limits.batch_invariant ? "batch_invariant is set, and a dense kernel would round differently" : "";
  }
  if (config.widens()) {
    const DType scales = problem.a.scales.type;
    if (config.k_warpgroups > 1 && problem.limits.batch_invariant) {
      return "batch_invariant is set, and the kernels for more rows would round differently";
    }
    if (!problem.b.is_values_and_scales()) return "a must have whole bytes, and no parts but its scales";
    return size_of(scales) == 1 || scales == config.a || config.promotes()
               ? ""
               : message("b was prepacked for ", scales, " activations");
  }
  if (config.dense() && problem.n > config.tile_n)
    return message("a has ", problem.n, " rows, but the most is ", config.tile_n);
  if (problem.quantize_a != std::array<std::int64_t, 2>{1, config.tile_k()}) return "quantize_a must be 1x128";
  const GemmOperand tokens = tokens_of(problem);
  Matrix rows = tokens.matrix.values;
  rows.type = problem.wide_a;
  if (size_of(rows.type) != 2 || problem.k % 8 != 0 || rows.row_stride > INT32_MAX / 2 ||
      !suits_tma(rows, tokens.extent, problem.k, problem.batches)) {
    return "a must be f16 or bf16, with contiguous and aligned rows that are a multiple of 8 long";
  }
  return {};
}

std::string gather_refusal(const KernelProblem& problem, const HopperGemmConfig& config) {
  const GemmOperand tokens = tokens_of(problem);
  const ScaledMatrix& matrix = tokens.matrix;
  if (matrix.values.type != (config.swapped ? config.b : config.a) || !tokens.readable() ||
      tokens.depth * size_of(matrix.values.type) % 16 != 0) {
    return "a must have the kernel's type, and contiguous rows that start and end on 16 bytes, to be gathered";
  }
  if (max(matrix.values.row_stride, tokens.depth) > INT32_MAX / 2) return "a's rows are too long to be gathered";
  const bool stages_scales = config.scaled() && matrix.scales.type == DType::f32 && matrix.rows.block <= INT32_MAX;
  return !matrix.scales.present() || stages_scales ? "" : "a's scales must be f32, and a FP8, to be gathered";
}

/// With swap-AB.
std::string gate_refusal(const KernelProblem& problem, const HopperGemmConfig& config) {
  const std::int64_t width = problem.m / 2;
  const int group = config.a_scale_group();
  if (config.scaled() && !problem.interleaved && problem.a.rows.count(problem.m) > 1 && width % group != 0) {
    return message("the gate is ", width, " wide, but b's scales need a multiple of ", group);
  }
  if (!problem.interleaved && is_sub_byte(problem.a.zeros.type) && width % 32 != 0) {
    return message("the gate is ", width, " wide, but b's 4-bit zero points need a multiple of 32");
  }
  if (width % 16 == 0 && suits_tma(problem.d.transposed(), problem.n, width, problem.batches)) return {};
  return "d must have contiguous and aligned rows that are a multiple of 16 wide";
}

std::string output_refusal(const KernelProblem& problem, const HopperGemmConfig& config) {
  if (!problem.gated_or_quantized()) return "the problem has neither SwiGLU nor an FP8 d, but it must have one";
  if (problem.interleaved) return "the gate is interleaved, but it must be the first half of b";
  const std::int64_t width = problem.d_columns();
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

bool HopperGemm::considers(const GemmProblem& problem) const {
  const bool gates_rows = config().ragged_columns() && !problem.d_scales.present();
  if (problem.gated_or_quantized() && !config().gated_or_quantized && !gates_rows) return false;
  if (!problem.picks_rows()) return takes_operands_of(problem);
  if (!config().can_gather() || problem.d_rows.present()) return false;
  GemmProblem whole = problem;
  whole.a_rows = {};
  return takes_operands_of(whole);
}

bool HopperGemm::takes_operands_of(const GemmProblem& problem) const {
  if (config().quantizes) return problem.quantize_a && !problem.has_codes() && !problem.has_sparse_operand();
  if (config().sparse) return problem.b.sparse == MatrixAxis::rows && !problem.has_codes() && !problem.quantize_a;
  if (config().fast && is_integer(config().a)) {
    return problem.has_codes() && !problem.needs_preparing() && problem.b.values.type == config().a;
  }
  if (!config().widens()) return problem.has_ordinary_operands();
  return !problem.needs_preparing() && !problem.b.sorted && problem.b.shuffled == MatrixAxis::rows &&
         problem.b.for_fp8 == config().promotes() && size_in_bits(problem.b.values.type) == config().code_bits;
}

std::string HopperGemm::refusal(const GemmProblem& given) const {
  const HopperGemmConfig& config = instance_.config;
  const KernelProblem problem = in_kernel_terms(given);
  const int capability = gpu_info(problem.device.index).compute_capability;
  if (capability != 90) return message("the GPU is sm_", capability, ", but it must be sm_90");
  std::string reason = problem.refusal(arithmetic_of(config), config.tile_m, config.tile_n);
  if (reason.empty() && problem.k == 0) reason = "K is 0, but it must be at least 1";
  const bool fast_fp8 = config.fast && is_fp8(config.a);
  if (reason.empty() && fast_fp8 && !problem.sums_fast()) reason = "math is not fast, but it must be";
  if (reason.empty() && fast_fp8 && problem.limits.batch_invariant) {
    reason = "batch_invariant is set, and the kernels for fewer rows would round differently";
  }
  if (reason.empty()) reason = grouping_refusal(problem, config);
  if (reason.empty() && (config.prepacked() || config.quantizes)) reason = conversion_refusal(problem, config);
  if (reason.empty() && !config.prepacked())
    reason = operand_refusal(!problem.transposed, operand_a(problem, config.a_major), config.a_scale_group(), config);
  if (reason.empty())
    reason = operand_refusal(problem.transposed, operand_b(problem, config.b_major), config.b_scale_group(), config);
  if (reason.empty() && problem.a_rows.present() && config.copies_rows()) reason = gather_refusal(problem, config);
  if (reason.empty() && config.swapped && problem.gated()) reason = gate_refusal(problem, config);
  if (reason.empty() && config.gated_or_quantized) reason = output_refusal(problem, config);
  if (reason.empty() && config.depth_bytes < 128 && problem.limits.batch_invariant &&
      problem.scales_uniform_over(2 * config.tile_k())) {
    reason = "batch_invariant is set, and a kernel with deeper stages would round differently";
  }
  if (reason.empty() && capacity(problem, config.cluster_ctas()) == 0) {
    reason = message("a cluster is ", config.cluster_ctas(), " CTAs, but fewer SMs may be used");
  }
  return reason;
}

}  // namespace estoc::detail

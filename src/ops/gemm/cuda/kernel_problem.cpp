#include "ops/gemm/cuda/kernel_problem.hpp"

#include <utility>

#include "core/group_parts.hpp"
#include "core/message.hpp"
#include "ops/gemm/cuda/code_arithmetic.hpp"

namespace estoc::detail {
namespace {

/// Kernels divide indices by a block's extent in 32 bits.
bool is_divisible(const Blocking& blocking, std::int64_t extent) {
  return blocking.count(extent) <= 1 || blocking.block <= INT32_MAX;
}

bool are_divisible(const ScaledMatrix& matrix, std::int64_t rows, std::int64_t columns) {
  return !matrix.scales.present() || (is_divisible(matrix.rows, rows) && is_divisible(matrix.columns, columns));
}

/// Scales that do not change along K cost least in the epilogue, except those that the FP8 mainloop takes for nothing.
bool leaves_b_scales_to_epilogue(const GemmProblem& problem) {
  const ScaledMatrix& b = problem.b;
  const bool for_nothing =
      is_fp8(problem.a.values.type) && is_fp8(b.values.type) && b.columns.uniform_over(128, problem.n);
  return b.scales.present() && b.scales.type == DType::f32 && b.rows.count(problem.k) == 1 && !for_nothing &&
         !problem.grouping.along_k() && is_divisible(b.columns, problem.n);
}

/// B's tensor scale, as N by K, if it is the same all along K.
ScaledMatrix tensor_scale_by_columns(const GemmProblem& problem) {
  const Matrix& factors = problem.b.tensor_scale;
  if (!factors.present() || factors.row_stride != 0) return {};
  return {.scales = factors.transposed(), .columns = {.block = max(problem.k, 1)}};
}

Arithmetic arithmetic_of(const KernelProblem& problem) {
  const DType a = problem.a.values.type;
  const DType b = problem.b.values.type;
  if (problem.has_codes()) return arithmetic_of_codes(problem);
  const auto either = [&](DType type) { return a == type || b == type; };
  if (is_integer(a)) return {a, b};
  if (problem.has_f64()) return {DType::f64, DType::f64};
  // tf32 is allowed only for operands given in f32. A narrower one, times its scale, must keep all its bits.
  const auto widens_with_scales = [](const ScaledMatrix& operand) {
    return operand.scales.present() && operand.values.type != DType::f32;
  };
  if (either(DType::f32)) {
    return {.tf32 = problem.math == Math::tf32 && !widens_with_scales(problem.a) && !widens_with_scales(problem.b)};
  }
  constexpr int least_depth = 32;  // Of one FP8 instruction.
  if (!problem.scales_uniform_over(least_depth) || !problem.has_simple_blocks()) return {};
  // tf32 has the range of one and the precision of the other, but no room for scales.
  if (either(DType::f16) && either(DType::bf16)) return {.tf32 = !problem.scaled()};
  if (is_fp8(a) && is_fp8(b)) return {a, b};
  return is_fp8(a) ? Arithmetic{b, b} : Arithmetic{a, a};
}

}  // namespace

std::string Arithmetic::name(const char* between) const {
  return tf32 ? "tf32" : a == b ? name_of(a) : std::string(name_of(a)) + between + name_of(b);
}

KernelProblem::KernelProblem(const GemmProblem& given) : GemmProblem(given), group_k_step(given.k_alignment()) {
  if (quantize_a) wide_a = std::exchange(a.values.type, DType::e4m3);
  if (has_codes() || b.sparse != MatrixAxis::none) {
    column_scales = tensor_scale_by_columns(*this);
  } else if (leaves_b_scales_to_epilogue(*this)) {
    column_scales = std::exchange(b, {.values = b.values}).transposed();
  }
  arithmetic = arithmetic_of(*this);
}

void KernelProblem::transpose() {
  std::swap(m, n);
  std::swap(a, b);
  std::swap(arithmetic.a, arithmetic.b);
  for (ScaledMatrix* operand : {&a, &b}) *operand = operand->transposed();
  for (Matrix* matrix : {&c, &d}) *matrix = matrix->transposed();
  transposed = !transposed;
}

bool KernelProblem::scales_uniform_over(int depth) const {
  return (!a.scales.present() || a.columns.uniform_over(depth, k)) &&
         (!b.scales.present() || b.rows.uniform_over(depth, k));
}

bool KernelProblem::has_simple_blocks() const { return are_divisible(a, m, k) && are_divisible(b, k, n); }

GemmProblem KernelProblem::typical() const {
  GemmProblem dense = *this;
  if (!grouping.present()) return dense;
  dense.grouping = {};
  for (Matrix* matrix : {&dense.a.values, &dense.b.values, &dense.d}) matrix->batch_stride = 1;
  const std::int64_t rows = transposed ? n : m;
  std::int64_t& typical_rows = transposed ? dense.n : dense.m;
  if (grouping.along_k()) {
    dense.k = max(k / batches, 1);
  } else if (grouping.kind == GroupKind::counts) {
    if (grouping.expected_rows > 0) typical_rows = min(rows, grouping.expected_rows);
  } else {
    dense.batches = min(batches, grouping.kind == GroupKind::ends ? rows : ceil_div(rows, group_alignment));
    typical_rows = grouping.expected_rows > 0 ? min(rows, grouping.expected_rows) : rows / dense.batches;
  }
  return dense;
}

std::int64_t KernelProblem::most_tiles(int tile_m, int tile_n) const {
  std::int64_t rows = ceil_div(m, tile_m), columns = ceil_div(n, tile_n);
  if (transposed) std::swap(rows, columns);
  return (shares_rows(grouping) ? rows + min(batches, transposed ? n : m) : rows * batches) * columns;
}

std::string KernelProblem::refusal(const Arithmetic& served, int tile_m, int tile_n) const {
  if (arithmetic != served) {
    const auto as_given = [this](Arithmetic types) {
      if (transposed) std::swap(types.a, types.b);
      return types.name();
    };
    return message("the problem is multiplied as ", as_given(arithmetic), ", but it must be ", as_given(served));
  }
  constexpr std::int64_t longest = INT32_MAX - 4096;  // With room for tiles past the edge.
  if (max(max(m, n), max(k, batches)) > longest) {
    return message("the problem is ", Dims{batches, transposed ? n : m, transposed ? m : n, k},
                   ", but no extent may be over ", longest);
  }
  const std::int64_t tiles = most_tiles(tile_m, tile_n);
  return tiles > longest ? message("the problem has ", tiles, " tiles, but the most is ", longest) : "";
}

}  // namespace estoc::detail

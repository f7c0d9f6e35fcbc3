// A GEMM as every tuned GPU kernel takes it.
#pragma once

#include <string>

#include "ops/gemm/problem.hpp"

namespace estoc::detail {

/// The types in which a problem is multiplied: its own or, for a mixed pair, the narrowest that holds both exactly.
/// A problem has just one, whatever its size, so a row's bits do not depend on which kernel runs.
struct Arithmetic {
  DType a = DType::f32;
  DType b = DType::f32;
  bool tf32 = false;  // f32 goes to the tensor cores.

  /// The scales are multiplied into a copy of the operand, and not applied to the accumulators.
  [[nodiscard]] bool folds_scales() const { return size_of(a) >= 4; }
  /// "bf16", "tf32" or "e5m2 by e4m3".
  [[nodiscard]] std::string name(const char* between = " by ") const;

  friend bool operator==(const Arithmetic&, const Arithmetic&) = default;
};

inline bool is_column_major(const Matrix& matrix) { return matrix.row_stride == 1 && matrix.column_stride > 1; }

struct KernelProblem : GemmProblem {
  explicit KernelProblem(const GemmProblem& given);

  /// D's transpose is B's times A's. The bias and `column_scales` stay as they are, along the caller's columns.
  void transpose();

  /// A dense problem with the work that this one is expected to have, for estimates.
  [[nodiscard]] GemmProblem typical() const;

  /// Why kernels of this arithmetic cannot serve it; empty if they can. Their indices are 32-bit.
  [[nodiscard]] std::string refusal(const Arithmetic& served, int tile_m, int tile_n) const;

  /// The most tiles that it can have, whatever its groups.
  [[nodiscard]] std::int64_t most_tiles(int tile_m, int tile_n) const;

  [[nodiscard]] bool scaled() const { return a.scales.present() || b.scales.present(); }
  /// Whether groups divide its columns, so that a tile may start and end at any of them.
  [[nodiscard]] bool has_ragged_columns() const { return transposed && grouping.along_m(); }
  /// Whether each aligned run of this much of K has one scale, in each row of A and column of B.
  [[nodiscard]] bool scales_uniform_over(int depth) const;
  /// Whether a kernel can find each scale with 32-bit divisions.
  [[nodiscard]] bool has_simple_blocks() const;

  Arithmetic arithmetic;
  ScaledMatrix column_scales;  // B's, as N by K, if they are left to the epilogue: its only ones, or its tensor scale.
  DType wide_a = DType::bf16;  // With `quantize_a`, the type that A is given in. `a` then has that of its codes.
  int group_k_step = 1;        // `k_alignment` of the operands as given: a copy may have a wider type.
  bool transposed = false;
};

}  // namespace estoc::detail

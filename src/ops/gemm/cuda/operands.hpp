// The operands of a product, and the copies of those that a kernel cannot read where they are.
#pragma once

#include <array>

#include <estoc/tile/geometry.hpp>
#include <estoc/tile/tensor_map.hpp>

#include "core/workspace.hpp"
#include "ops/gemm/cuda/kernel_problem.hpp"
#include "ops/gemm/cuda/pricing.hpp"

namespace estoc::detail {

TmaSource source_of(const Matrix& matrix, std::int64_t rows, std::int64_t columns, std::int64_t batches);
/// Rows are contiguous and start at multiples of 16 bytes, which is also what cp.async needs.
bool suits_tma(const Matrix& matrix, std::int64_t rows, std::int64_t columns, std::int64_t batches);

/// One operand of the product, as `extent` by K.
struct GemmOperand {
  ScaledMatrix matrix;
  std::int64_t extent = 0;
  std::int64_t depth = 0;
  std::int64_t batches = 1;
  arch::Major major = arch::Major::k;  // The order in which the kernel reads it.

  /// Whether it lies as the kernel reads it.
  [[nodiscard]] bool readable() const;
  [[nodiscard]] TmaSource source() const;
  /// What a K-major weight's memory holds, with no scales: the kept half of a sparse one, or else its codes as bytes.
  [[nodiscard]] GemmOperand as_stored() const;
};

GemmOperand operand_a(const GemmProblem& problem, arch::Major major);
GemmOperand operand_b(const GemmProblem& problem, arch::Major major);

/// The caller's A as it is stored, whose rows `a_rows` may pick from.
GemmOperand tokens_of(const KernelProblem& problem);

/// How a kernel reads an operand from memory. The type that it multiplies in may be wider: see `Arithmetic`.
struct OperandFormat {
  DType stored;
  arch::Major major;
  bool converts = false;  // It is prepacked, or the kernel quantises it, so it is read where it lies.
};

/// Those of A and B, for any kernel's configuration.
template <class Config>
std::array<OperandFormat, 2> formats_of(const Config& config) {
  std::array<OperandFormat, 2> formats{{{config.a, config.a_major}, {config.b, config.b_major}}};
  if constexpr (requires { config.quantizes; }) {
    formats[0].converts = config.prepacked();
    formats[1].converts = config.quantizes;
  }
  return formats;
}

/// What must go into the workspace first: an operand that is unaligned, in the wrong order or of a narrower type, and
/// scales that are not f32.
class OperandCopies {
 public:
  OperandCopies(const KernelProblem& problem, const std::array<OperandFormat, 2>& formats, WorkspaceArena& arena);

  [[nodiscard]] bool needed() const;
  [[nodiscard]] double microseconds(const Pricing& pricing) const;
  /// Queues the copies, and points `problem` at them.
  void make(KernelProblem& problem, Stream stream) const;

 private:
  struct Copy {
    ScaledMatrix from;
    Matrix to;
    Extent extent{0, 0, 0};

    Copy() = default;
    /// `size` is (columns, rows, batches). The copy is row-major or, if `down`, column-major.
    Copy(const ScaledMatrix& source, const Extent& size, DType type, bool down, WorkspaceArena& arena);
  };

  struct Copies {
    Copy values;
    Copy scales;

    Copies(const GemmOperand& operand, const OperandFormat& format, bool folds_scales, WorkspaceArena& arena);
    [[nodiscard]] bool needed() const { return !values.extent.empty() || !scales.extent.empty(); }
    void make(ScaledMatrix& matrix, const GemmProblem& problem, Stream stream) const;
  };

  Copies a_;
  Copies b_;
};

}  // namespace estoc::detail

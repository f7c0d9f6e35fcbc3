// All that a GEMM asks of a vector unit. The loops and threads around these are compiled only once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/region.hpp"
#include "ops/gemm/problem.hpp"

namespace estoc::detail::cpu {

/// Numbers in panels as wide as a tile: (i, j) is `data[i * row_pitch + j / width * panel_pitch + j % width]`.
/// A `panel_pitch` equal to the width makes plain rows.
template <class Real>
struct Panels {
  Real* data = nullptr;
  std::int64_t row_pitch = 0;
  std::int64_t panel_pitch = 0;
};

inline constexpr std::int64_t most_depth = 512;
/// The pitch of packed A. It is a constant so that one register addresses all of a tile's rows, and no multiple of
/// four cache lines so that they fall in different sets.
inline constexpr std::int64_t a_pitch = most_depth + 16;
/// The most rows for `multiply_few_rows`: if B is contiguous along N, and if it is contiguous along K.
inline constexpr std::int64_t most_few_rows = 16;
inline constexpr std::int64_t most_dot_rows = 4;
/// The most of K for `multiply_by_codes`: in elements, and in lengths of a scale block.
inline constexpr std::int64_t most_code_depth = 16384;
inline constexpr std::int64_t most_code_blocks = 512;
/// It pads the rows of A up to a multiple of this, the 4-bit codes in a cache line.
inline constexpr std::int64_t codes_per_line = 2 * cache_line_bytes;

/// Memory that will be packed next. The micro-kernel fetches it a little at a time, while its own data is in cache.
struct Lookahead {
  const std::byte* run = nullptr;
  std::int64_t runs = 0;
  std::int64_t run_bytes = 0;
  std::int64_t pitch_bytes = 0;
  std::int64_t offset = 0;
};

/// A few rows of packed A times the panels of packed B.
template <class Real>
struct Strip {
  std::int64_t rows = 0;  // At most a tile's.
  std::int64_t panels = 0;
  std::int64_t depth = 0;
  const Real* a = nullptr;
  Panels<Real> b;
  const Real* earlier = nullptr;  // Sums to add, tile after tile; null for none. They may be `sums` itself.
  Panels<Real> sums;
};

/// Whether a matrix's elements are already such numbers.
template <class Real>
bool holds(const Matrix& matrix) {
  return matrix.type == (std::is_same_v<Real, double> ? DType::f64 : DType::f32);
}

/// A batch of matrices with any strides.
template <class Real>
struct Numbers {
  Real* data = nullptr;
  std::int64_t batch_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  [[nodiscard, gnu::always_inline]] Real* row(std::int64_t batch, std::int64_t index) const {
    return data + batch * batch_stride + index * row_stride;
  }
};

/// Products whose operands are not packed. Nothing outside their extents is read or written.
template <class Real>
struct UnpackedBlock {
  std::int64_t batches = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Numbers<Real> a;
  Numbers<Real> b;
  Numbers<Real> sums;
  bool adds = false;  // The products are added to the sums, and else replace them.
  /// From an element to the one that is prefetched as it is read: in B for outer products, and in A for dot products.
  std::int64_t lookahead = 0;
};

/// A sum's bits depend on its tile's height. Cutting an `UnpackedBlock` at multiples of this many rows changes no tile.
inline constexpr std::int64_t unpacked_row_step = 24;

/// The routines of a GEMM whose sums are of this type.
template <class Real>
struct GemmRoutines {
  std::int64_t tile_rows;
  std::int64_t tile_columns;

  /// Widens and scales a region. It pads the last panel with zeros, and may write up to a multiple of 4 rows.
  void (*pack)(const ScaledMatrix& matrix, const Region& region, const Panels<Real>& packed);

  void (*multiply)(const Strip<Real>& strip, Lookahead& lookahead);

  /// Adds the product of `rows` packed rows of `a` and a region of `b`, read where it lies, to the rows of `sums`.
  /// B must be contiguous along one axis, and along it no tile's width may straddle two scale blocks.
  void (*multiply_few_rows)(const Panels<Real>& a, std::int64_t rows, const ScaledMatrix& b, const Region& region,
                            const Panels<Real>& sums);
  /// The same for scaled integers or e2m1 that are contiguous along K, where no 32-bit word may straddle two blocks.
  /// It reorders the rows of `a`. Neither routine applies a tensor scale, and this one is null in FP64.
  decltype(multiply_few_rows) multiply_by_codes;

  /// The rows of B and of the sums must be contiguous.
  void (*multiply_by_outer_products)(const UnpackedBlock<Real>& block);
  /// A and B must be contiguous along K.
  void (*multiply_by_dot_products)(const UnpackedBlock<Real>& block);

  /// Writes a region of D, at most `most_line` wide, given the rows of A @ B there, which it overwrites.
  void (*finish)(const GemmProblem& problem, const Region& region, const Panels<Real>& sums);
};

// These are out of line, so that they are compiled only for the base instruction set.
void activate_all(Activation activation, float* values, std::int64_t count);
void activate_all(Activation activation, double* values, std::int64_t count);

}  // namespace estoc::detail::cpu

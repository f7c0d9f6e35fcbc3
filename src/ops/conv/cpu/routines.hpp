// All that a convolution asks of a vector unit, besides a GEMM's micro-kernel and epilogue.
#pragma once

#include <cstdint>

#include <estoc/detail/matrix.hpp>

namespace estoc::detail::cpu {

/// A rectangle of an operand's elements, or of zeros if `from` is absent, and the floats that they become. It is
/// never empty.
struct BlockCopy {
  Matrix from;
  Matrix to;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// For each lane, `sums[i] = sum over j of patch[starts[i] + steps[j]] * factors[j]`. The rows of `sums` and `factors`
/// are `lanes` floats each, which is a multiple of a tile's width.
struct LaneProducts {
  std::int64_t lanes = 0;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  const float* patch = nullptr;
  const std::int32_t* starts = nullptr;
  const std::int32_t* steps = nullptr;
  const float* factors = nullptr;
  float* sums = nullptr;
  bool adds = false;  // The products are added to the sums, and else replace them.
};

struct ConvRoutines {
  /// Unlike a GEMM's `pack`, it writes nothing outside the rectangle, so blocks may adjoin anywhere in a panel.
  void (*copy_block)(const BlockCopy& block);
  void (*multiply_lanes)(const LaneProducts& products);
};

}  // namespace estoc::detail::cpu

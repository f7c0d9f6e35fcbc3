// All that quantising and dequantising ask of a vector unit.
#pragma once

#include <cstdint>

#include "cpu/region.hpp"
#include "ops/quantize/problem.hpp"

namespace estoc::detail::cpu {

/// How many rows of bytes `convert` collects for an output that lies by columns.
inline constexpr std::int64_t most_staged_rows = cache_line_bytes;

/// `out` gets `x` or, if `up` is present, `silu(x) * up`. It is quantised if it has scales, and else only rounded.
struct Conversion {
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  ScaledMatrix x;
  Matrix up;
  ScaledMatrix out;
  const QuantizeProblem* options = nullptr;  // For `eps`, `pow2` and `reciprocal`.
};

/// For a region of whole blocks of the output, at most `most_line` wide unless it is one block.
using ConvertRoutine = void (*)(const Conversion& conversion, const Region& region);

}  // namespace estoc::detail::cpu

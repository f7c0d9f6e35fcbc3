// All that a reduction asks of a vector unit. The loops and threads around these are compiled only once.
#pragma once

#include <cstdint>

#include <estoc/dtype.hpp>
#include <estoc/reduction.hpp>

namespace estoc::detail::cpu {

/// Some terms of some outputs: term `t` of output `o` is `data[o * output_stride + t * term_stride]`.
struct Patch {
  const void* data = nullptr;
  DType type = DType::f32;
  bool along_terms = false;  // Vectors run along the terms, and else along the outputs.
  std::int64_t outputs = 0;
  std::int64_t terms = 0;
  std::int64_t output_stride = 0;
  std::int64_t term_stride = 0;
  std::int64_t first_index = 0;
  std::int64_t index_stride = 0;
  std::int64_t lookahead = 0;  // From an element to the one that `widen` prefetches as it reads it; 0 for none.
};

inline constexpr std::int64_t most_patch_outputs = 4096;

/// Whether `fold` has a loop of its own for runs of this many values with no gaps between them.
constexpr bool sums_short_runs(Reduction reduction, DType type, std::int64_t terms) {
  return (reduction == Reduction::sum || reduction == Reduction::mean) && type == DType::f32 &&
         ((terms >= 2 && terms <= 4) || terms == 8 || terms == 16);
}

struct ReduceRoutines {
  /// Copies a patch to `to` as values of `type`, with a stride of 1 where its vectors run, and describes the copy.
  Patch (*widen)(const Patch& patch, DType type, void* to);

  /// Gives each output's terms one accumulator. The patch must be as `widen` would leave it, but for gaps between
  /// lines.
  void (*fold)(Reduction reduction, const Patch& patch, void* accumulators);
};

}  // namespace estoc::detail::cpu

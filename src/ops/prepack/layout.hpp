// Where a prepacked weight's parts lie in its memory.
//
// The codes are always K-major, in rows that start on 16 bytes. For the CPU and for mma.sync, the other parts are only
// packed. For Hopper's `WideningMainloop`, the codes are shuffled along K, and each row has scales and zero points of
// its own, which are contiguous down the rows. Its scales are then of 16 bits, or FP4's own, and are
// brought into that type's range by a factor that the row's `tensor_scale` undoes. Codes with zero points are unsigned.
// In either layout, the 4-bit zero points of fine groups share bytes along the axis on which they are contiguous.
#pragma once

#include "ops/prepack/parts.hpp"
#include "ops/prepack/problem.hpp"

namespace estoc::detail {

struct PrepackedLayout {
  /// `problem.to` is not read. `sorted` says whether scattered groups are to be made contiguous.
  PrepackedLayout(const PrepackProblem& problem, DType a_dtype, bool sorted, PartArena arena);

  Packing packing;
  Scaled parts;
  std::size_t bytes;
};

}  // namespace estoc::detail

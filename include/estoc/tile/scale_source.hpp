#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/numeric/fast_divisor.hpp>

namespace estoc::detail {

/// Stands in for the scales of an operand that has none.
static __device__ const float unit_scale = 1;

/// The scales of an operand seen as (index along M or N, K block), exactly as the caller stores them.
struct ScaleSource {
  struct Axis {
    FastDivisor<std::uint32_t> block;
    std::uint32_t origin = 0;
    std::int64_t stride = 0;

    [[nodiscard]] ESTOC_DEVICE std::int64_t offset(int index) const {
      return block.divide(static_cast<std::uint32_t>(index) + origin) * stride;
    }
  };

  const float* data = nullptr;
  std::int64_t batch_stride = 0;
  Axis mn;
  Axis k;
  int last_index = 0;

  /// The scale in the first K block. An index past the edge gets the last one's, for sums that are never stored.
  [[nodiscard]] ESTOC_DEVICE const float* first_scale(int batch, int index) const {
    return (data == nullptr ? &unit_scale : data) + batch * batch_stride + mn.offset(estoc::min(index, last_index));
  }
};

}  // namespace estoc::detail

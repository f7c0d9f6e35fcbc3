#pragma once

#include <estoc/arch/arch.hpp>
#include <estoc/kernel/common/params.hpp>

namespace estoc::detail {

/// Stands in for the scales of an operand that has none.
static __device__ const float unit_scale = 1;

/// The scale in the first K tile. An index past the edge gets the last one's, since its results are never stored.
ESTOC_DEVICE const float* first_scale(const ScaleSource& source, int batch, int index) {
  return (source.data == nullptr ? &unit_scale : source.data) + batch * source.batch_stride +
         source.mn.offset(estoc::min(index, source.last_index));
}

}  // namespace estoc::detail

// The kernels that widen a weight's codes for mma.sync.
#include <estoc/kernel/gemm/sm80/widening.hpp>

#include "ops/gemm/cuda/tables.hpp"

namespace estoc::detail {

template <DType Activations, int CodeBits>
Sm80WideningInstance widening_instance() {
  using Shared = Sm80WideningShared<Activations, CodeBits>;
  return {Activations, CodeBits, sm80_gemm<Shared>, sizeof(Shared)};
}

std::span<const Sm80WideningInstance> sm80_narrow_weights() {
  static const std::array instances{widening_instance<DType::bf16, 4>(), widening_instance<DType::bf16, 8>(),
                                    widening_instance<DType::f16, 4>(), widening_instance<DType::f16, 8>()};
  return instances;
}

}  // namespace estoc::detail

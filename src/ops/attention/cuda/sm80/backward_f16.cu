#include "ops/attention/cuda/sm80/backward.hpp"

namespace estoc::detail {

std::span<const Sm80BackwardInstance> sm80_attention_backward_f16() { return sm80_backward_instances<f16>(); }

}  // namespace estoc::detail

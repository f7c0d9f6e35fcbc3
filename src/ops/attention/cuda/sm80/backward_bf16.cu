#include "ops/attention/cuda/sm80/backward.hpp"

namespace estoc::detail {

std::span<const Sm80BackwardInstance> sm80_attention_backward_bf16() { return sm80_backward_instances<bf16>(); }

}  // namespace estoc::detail

#include "ops/attention/cuda/sm80/forward.hpp"

namespace estoc::detail {

std::span<const AttentionInstance<ForwardParams>> sm80_attention_bf16() { return sm80_instances<bf16>(); }

}  // namespace estoc::detail

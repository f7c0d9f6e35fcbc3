#include "ops/attention/cuda/sm80/forward.hpp"

namespace estoc::detail {

std::span<const AttentionInstance<ForwardParams>> sm80_attention_f16() { return sm80_instances<f16>(); }

}  // namespace estoc::detail

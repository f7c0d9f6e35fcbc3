#include "ops/attention/cuda/hopper/kernel.hpp"

namespace estoc::detail {

std::span<const AttentionInstance<HopperForwardParams>> hopper_attention_bf16() { return hopper_instances<bf16>(); }

}  // namespace estoc::detail

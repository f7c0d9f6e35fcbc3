#include "ops/attention/cuda/hopper/kernel.hpp"

namespace estoc::detail {

std::span<const AttentionInstance<HopperForwardParams>> hopper_attention_f16() { return hopper_instances<f16>(); }

}  // namespace estoc::detail

#include "ops/attention/cuda/hopper/backward.hpp"

namespace estoc::detail {

std::span<const AttentionInstance<HopperBackwardParams>> hopper_attention_backward_bf16() {
  return hopper_backward_instances<bf16>();
}

}  // namespace estoc::detail

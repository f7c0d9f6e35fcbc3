#include "ops/attention/cuda/hopper/backward.hpp"

namespace estoc::detail {

std::span<const AttentionInstance<HopperBackwardParams>> hopper_attention_backward_f16() {
  return hopper_backward_instances<f16>();
}

}  // namespace estoc::detail

#include "ops/attention/cuda/sm80/decode.hpp"

namespace estoc::detail {

std::span<const AttentionInstance<ForwardParams>> decode_attention_f16() { return wide_decode_instances<f16>(); }
std::span<const AttentionInstance<ForwardParams>> decode_attention_bf16() { return wide_decode_instances<bf16>(); }

std::span<const AttentionInstance<ForwardParams>> decode_attention_e4m3() {
  static const AttentionInstance<ForwardParams> all[] = {
      decode_instance<Fp8Cache<32, 64>>(), decode_instance<Fp8Cache<32, 128>>(), decode_instance<Fp8Cache<16, 256>>()};
  return all;
}

}  // namespace estoc::detail

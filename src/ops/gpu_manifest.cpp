// The list of the kernels on the GPU. A build without CUDA has cuda/absent.cpp in its place.
#include "core/manifest.hpp"

namespace estoc::detail {

void add_gpu_gemm(Manifest& manifest);
void add_gpu_reference_gemm(Manifest& manifest);
void add_gpu_prepack(Manifest& manifest);
void add_gpu_quantize(Manifest& manifest);
void add_gpu_dequantize(Manifest& manifest);
void add_gpu_reference_quantize(Manifest& manifest);
void add_gpu_reduce(Manifest& manifest);
void add_gpu_direct_reduce(Manifest& manifest);
void add_gpu_reference_reduce(Manifest& manifest);
void add_gpu_sort(Manifest& manifest);
void add_gpu_combine(Manifest& manifest);
void add_one_token_moe(Manifest& manifest);
void add_gpu_route(Manifest& manifest);
void add_gpu_attention(Manifest& manifest);
void add_gpu_attention_backward(Manifest& manifest);
void add_gpu_merge_attention(Manifest& manifest);
void add_gpu_reference_attention(Manifest& manifest);
void add_hopper_conv(Manifest& manifest);
void add_patch_conv(Manifest& manifest);
void add_depthwise_conv(Manifest& manifest);
void add_gather_conv(Manifest& manifest);
void add_gpu_reference_conv(Manifest& manifest);
void add_quantize_in_turn(Manifest& manifest, Device::Kind device);
void add_moe(Manifest& manifest, Device::Kind device);

void add_gpu_kernels(Manifest& manifest) {
  for (const auto add : {add_gpu_gemm,
                         add_gpu_reference_gemm,
                         add_gpu_prepack,
                         add_gpu_quantize,
                         add_gpu_dequantize,
                         add_gpu_reference_quantize,
                         add_gpu_reduce,
                         add_gpu_direct_reduce,
                         add_gpu_reference_reduce,
                         add_gpu_sort,
                         add_gpu_combine,
                         add_gpu_route,
                         add_gpu_attention,
                         add_gpu_attention_backward,
                         add_gpu_merge_attention,
                         add_gpu_reference_attention,
                         add_hopper_conv,
                         add_patch_conv,
                         add_depthwise_conv,
                         add_gather_conv,
                         add_gpu_reference_conv}) {
    add(manifest);
  }
  add_one_token_moe(manifest);
  add_moe(manifest, Device::Kind::cuda);
  add_quantize_in_turn(manifest, Device::Kind::cuda);
}

}  // namespace estoc::detail

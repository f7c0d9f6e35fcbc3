// The GPU back end's parts, each of which adds its own entries to the manifest.
#pragma once

#include "manifest.hpp"

namespace estoc::detail {

void add_hopper_fp8_many_rows(Manifest& manifest);
void add_hopper_fp8_few_rows(Manifest& manifest);
void add_hopper_fp8_rare(Manifest& manifest);
void add_hopper_fp8_grouped(Manifest& manifest);
void add_hopper_bf16(Manifest& manifest);
void add_hopper_f16(Manifest& manifest);
void add_hopper_tf32_and_integers(Manifest& manifest);
void add_sm80_wide(Manifest& manifest);
void add_sm80_narrow(Manifest& manifest);
void add_sm80_f64(Manifest& manifest);
void add_sm89_fp8(Manifest& manifest);
void add_gpu_quantize(Manifest& manifest);
void add_gpu_dequantize(Manifest& manifest);
void add_gpu_reduce(Manifest& manifest);
void add_gpu_reference_gemm(Manifest& manifest);
void add_gpu_reference_quantize(Manifest& manifest);
void add_gpu_reference_reduce(Manifest& manifest);

}  // namespace estoc::detail

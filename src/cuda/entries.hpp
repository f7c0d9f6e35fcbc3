// The GPU back end's parts, each of which adds its own entries to the manifest.
#pragma once

#include "manifest.hpp"

namespace estoc::detail {

void add_hopper_fp8_many_rows(Manifest& manifest);
void add_hopper_fp8_few_rows(Manifest& manifest);
void add_hopper_fp8_mixed(Manifest& manifest);
void add_hopper_bf16(Manifest& manifest);
void add_hopper_f16(Manifest& manifest);
void add_gpu_reference_gemm(Manifest& manifest);
void add_gpu_reference_quantize(Manifest& manifest);
void add_gpu_reference_reduce(Manifest& manifest);

}  // namespace estoc::detail

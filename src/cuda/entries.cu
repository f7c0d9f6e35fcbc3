#include "cuda/entries.hpp"

#include "cuda/cluster_capacity.hpp"

namespace estoc::detail {
namespace {

/// Never launched: it gives the driver a kernel to count clusters of.
__global__ void fill_an_sm() {}

}  // namespace

void add_gpu_kernels(Manifest& manifest) {
  add_hopper_fp8_many_rows(manifest);
  add_hopper_fp8_few_rows(manifest);
  add_hopper_fp8_rare(manifest);
  add_hopper_fp8_grouped(manifest);
  add_hopper_bf16(manifest);
  add_hopper_f16(manifest);
  add_hopper_tf32_and_integers(manifest);
  add_sm80_wide(manifest);
  add_sm80_narrow(manifest);
  add_sm80_f64(manifest);
  add_sm89_fp8(manifest);
  add_gpu_quantize(manifest);
  add_gpu_dequantize(manifest);
  add_gpu_reduce(manifest);
  add_gpu_reference_gemm(manifest);
  add_gpu_reference_quantize(manifest);
  add_gpu_reference_reduce(manifest);
}

int gpu::max_active_full_clusters(ClusterShape cluster, int index) {
  static const ClusterCapacity capacity;
  const Launch shape{.block = {128}, .shared_bytes = static_cast<int>(gpu_info(index).shared_bytes_per_block)};
  return capacity.get([](const Launch& asked) { return active_clusters(fill_an_sm, asked); }, shape,
                      cluster.x * cluster.y * cluster.z, index);
}

}  // namespace estoc::detail

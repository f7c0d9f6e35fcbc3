// The kernels that widen prepacked weights, each of which serves bf16 and f16 activations. Tiles are weights by tokens.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

template <int Bits>
struct NarrowWeights : Types<DType::bf16> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 16, .swapped = true, .ctas_per_sm = 2, .depth_bytes = 256, .code_bits = Bits},
      {.tile_m = 128, .tile_n = 64, .swapped = true, .depth_bytes = 256, .code_bits = Bits},
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .swapped = true, .store_columns = 64, .code_bits = Bits},
  };
};

std::span<const HopperInstance> hopper_narrow_weights() {
  return compile_tables<HopperRow, NarrowWeights<4>, NarrowWeights<8>>();
}

}  // namespace estoc::detail

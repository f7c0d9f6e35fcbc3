// The kernels for scaled integer weights by 8-bit activations: W4A8 and W8A8. Tiles are weights by tokens.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

struct NibblesByFp8 : Types<DType::e4m3> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 64,
       .tile_n = 16,
       .swapped = true,
       .ctas_per_sm = 2,
       .depth_bytes = 256,
       .code_bits = 4,
       .k_warpgroups = 2},
      {.tile_m = 128, .tile_n = 64, .swapped = true, .depth_bytes = 256, .code_bits = 4},
      {.tile_m = 192, .tile_n = 64, .swapped = true, .depth_bytes = 256, .code_bits = 4},
      {.tile_m = 64, .tile_n = 128, .swapped = true, .ctas_per_sm = 2, .store_columns = 64, .code_bits = 4},
      {.tile_m = 128, .tile_n = 128, .swapped = true, .store_columns = 64, .depth_bytes = 256, .code_bits = 4},
      {.tile_m = 128, .tile_n = 192, .swapped = true, .store_columns = 64, .code_bits = 4},
  };
};

struct ScaledBytes : Types<DType::s8> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 2, .fast = true},
      {.tile_m = 128, .tile_n = 128, .swapped = true, .store_columns = 64, .fast = true},
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .swapped = true, .store_columns = 64, .fast = true},
  };
};

std::span<const HopperInstance> hopper_byte_activations() {
  return compile_tables<HopperRow, NibblesByFp8, ScaledBytes>();
}

}  // namespace estoc::detail

// FP8 kernels for finer scales than 128x128, and with e5m2 on either side, as gradients have it.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

struct Fp8FineScales : Types<DType::e4m3> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .mainloop = two_halves, .scale_columns = 32},
      {.tile_m = 128, .tile_n = 256, .mainloop = two_halves, .store_columns = 64, .scale_columns = 1},
      {.tile_m = 128, .tile_n = 256, .swapped = true, .mainloop = two_halves, .scale_columns = 1, .scale_rows = 64},
      {.tile_m = 128, .tile_n = 128, .scale_columns = 1},
      {.tile_m = 64, .tile_n = 32, .swapped = true, .ctas_per_sm = 3, .scale_columns = 1},
      {.tile_m = 128, .tile_n = 256, .mainloop = two_halves, .depth_bytes = 64, .scale_columns = 32},
      {.tile_m = 128, .tile_n = 128, .depth_bytes = 64, .scale_columns = 1},
      {.tile_m = 128, .tile_n = 256, .mainloop = two_halves, .depth_bytes = 32, .scale_columns = 32},
      {.tile_m = 128, .tile_n = 128, .depth_bytes = 32, .scale_columns = 1},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 3, .depth_bytes = 32, .scale_columns = 1},
  };
};

template <DType A, DType B>
struct Fp8Mixed : Types<A, B> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 128, .mainloop = double_buffered},
      {.tile_m = 128, .tile_n = 256, .mainloop = two_halves, .store_columns = 64, .scale_columns = 1},
  };
};

std::span<const HopperInstance> hopper_fp8_rare() {
  return compile_tables<HopperRow, Fp8FineScales, Fp8Mixed<DType::e5m2, DType::e4m3>,
                        Fp8Mixed<DType::e4m3, DType::e5m2>, Fp8Mixed<DType::e5m2, DType::e5m2>>();
}

}  // namespace estoc::detail

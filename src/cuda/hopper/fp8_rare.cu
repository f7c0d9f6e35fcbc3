// FP8 kernels for finer scales than 128x128, and with e5m2 on either side, as gradients have it.
#include "cuda/hopper/instantiate.hpp"

namespace estoc::detail {

struct Fp8FineScales {
  static constexpr DType a = DType::e4m3;
  static constexpr DType b = DType::e4m3;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .passes = 2, .scale_columns = 32},
      {.tile_m = 128, .tile_n = 256, .passes = 2, .store_columns = 64, .scale_columns = 1},
      {.tile_m = 128, .tile_n = 256, .swapped = true, .passes = 2, .scale_columns = 1, .scale_rows = 64},
      {.tile_m = 128, .tile_n = 128, .scale_columns = 1},
      {.tile_m = 64, .tile_n = 32, .swapped = true, .blocks_per_sm = 3, .scale_columns = 1},
      {.tile_m = 128, .tile_n = 256, .passes = 2, .depth_bytes = 64, .scale_columns = 32},
      {.tile_m = 128, .tile_n = 128, .depth_bytes = 64, .scale_columns = 1},
      {.tile_m = 128, .tile_n = 256, .passes = 2, .depth_bytes = 32, .scale_columns = 32},
      {.tile_m = 128, .tile_n = 128, .depth_bytes = 32, .scale_columns = 1},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .blocks_per_sm = 3, .depth_bytes = 32, .scale_columns = 1},
  };
};

template <DType A, DType B>
struct Fp8Mixed {
  static constexpr DType a = A;
  static constexpr DType b = B;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 128, .partials = 2},
      {.tile_m = 128, .tile_n = 256, .passes = 2, .store_columns = 64, .scale_columns = 1},
  };
};

void add_hopper_fp8_rare(Manifest& manifest) {
  add_table<Fp8FineScales>(manifest);
  add_table<Fp8Mixed<DType::e5m2, DType::e4m3>>(manifest);
  add_table<Fp8Mixed<DType::e4m3, DType::e5m2>>(manifest);
  add_table<Fp8Mixed<DType::e5m2, DType::e5m2>>(manifest);
}

}  // namespace estoc::detail

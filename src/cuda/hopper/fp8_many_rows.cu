// FP8 kernels whose block fills an SM.
#include "cuda/hopper/instantiate.hpp"

namespace estoc::detail {

struct Fp8ManyRows {
  static constexpr DType a = DType::e4m3;
  static constexpr DType b = DType::e4m3;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .passes = 2, .stream_k = true},
      {.tile_m = 128, .tile_n = 224, .passes = 2},
      {.tile_m = 192, .tile_n = 128},
      {.tile_m = 192, .tile_n = 96, .cluster_n = 2},
      {.tile_m = 128, .tile_n = 192},
      {.tile_m = 128, .tile_n = 160},
      {.tile_m = 128, .tile_n = 144},
      {.tile_m = 128, .tile_n = 128, .partials = 2, .stream_k = true},
      {.tile_m = 128, .tile_n = 112, .partials = 2},
      {.tile_m = 128, .tile_n = 96, .partials = 2},
      {.tile_m = 128, .tile_n = 80, .partials = 2},
      {.tile_m = 128, .tile_n = 64, .partials = 2},
      {.tile_m = 64, .tile_n = 128, .partials = 2},
      {.tile_m = 128, .tile_n = 256, .passes = 2, .mixes_columns = true},
  };
};

void add_hopper_fp8_many_rows(Manifest& manifest) { add_table<Fp8ManyRows>(manifest); }

}  // namespace estoc::detail

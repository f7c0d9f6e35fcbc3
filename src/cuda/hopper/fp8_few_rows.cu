// FP8 kernels for problems that stream their weights. Several blocks share an SM.
#include "cuda/hopper/instantiate.hpp"

namespace estoc::detail {

struct Fp8FewRows {
  static constexpr DType a = DType::e4m3;
  static constexpr DType b = DType::e4m3;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 64, .tile_n = 16, .swapped = true, .blocks_per_sm = 4},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .blocks_per_sm = 2},
      {.tile_m = 128, .tile_n = 16, .swapped = true, .blocks_per_sm = 2},
      {.tile_m = 64, .tile_n = 32, .swapped = true, .blocks_per_sm = 3},
      {.tile_m = 64, .tile_n = 32, .blocks_per_sm = 2},
      {.tile_m = 64, .tile_n = 64, .blocks_per_sm = 2},
      {.tile_m = 64, .tile_n = 64, .blocks_per_sm = 3},
      {.tile_m = 64, .tile_n = 96, .blocks_per_sm = 2},
      {.tile_m = 64, .tile_n = 128, .blocks_per_sm = 2, .store_columns = 64},
      {.tile_m = 128, .tile_n = 64, .blocks_per_sm = 2, .store_columns = 32},
  };
};

void add_hopper_fp8_few_rows(Manifest& manifest) { add_table<Fp8FewRows>(manifest); }

}  // namespace estoc::detail

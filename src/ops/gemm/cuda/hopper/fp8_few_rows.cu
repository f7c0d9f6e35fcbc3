// FP8 kernels for problems that stream their weights. Several CTAs share an SM.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

struct Fp8FewRows : Types<DType::e4m3> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 4},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 2},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 2, .quantizes = true},
      {.tile_m = 128, .tile_n = 16, .swapped = true, .ctas_per_sm = 2},
      {.tile_m = 64, .tile_n = 32, .swapped = true, .ctas_per_sm = 3},
      {.tile_m = 64, .tile_n = 32, .ctas_per_sm = 2},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 2},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 3},
      {.tile_m = 64, .tile_n = 96, .ctas_per_sm = 2},
      {.tile_m = 64, .tile_n = 128, .ctas_per_sm = 2, .store_columns = 64},
      {.tile_m = 128, .tile_n = 64, .ctas_per_sm = 2, .store_columns = 32},
  };
};

std::span<const HopperInstance> hopper_fp8_few_rows() { return compile_tables<HopperRow, Fp8FewRows>(); }

}  // namespace estoc::detail

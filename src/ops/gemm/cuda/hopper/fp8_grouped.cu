// FP8 kernels for groups and lists.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

struct Fp8Grouped : Types<DType::e4m3> {
  static constexpr Scheduler grouped = Scheduler::grouped;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .mainloop = two_halves, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 128, .mainloop = double_buffered, .scheduler = grouped},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 2, .scheduler = grouped},
      {.tile_m = 128,
       .tile_n = 256,
       .mainloop = two_halves,
       .store_columns = 64,
       .scale_columns = 1,
       .scheduler = grouped},
      {.tile_m = 128, .tile_n = 256, .mainloop = two_halves, .gated_or_quantized = true, .scheduler = grouped},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 2, .scheduler = grouped, .quantizes = true},
      {.tile_m = 128, .tile_n = 128, .mainloop = double_buffered, .scheduler = Scheduler::list},
  };
};

/// Gradients in e5m2, by weights or activations.
struct Fp8GroupedGradients : Types<DType::e5m2, DType::e4m3> {
  static constexpr HopperGemmConfig configs[] = {{.tile_m = 128,
                                                  .tile_n = 256,
                                                  .mainloop = two_halves,
                                                  .store_columns = 64,
                                                  .scale_columns = 1,
                                                  .scheduler = Scheduler::grouped}};
};

std::span<const HopperInstance> hopper_fp8_grouped() {
  return compile_tables<HopperRow, Fp8Grouped, Fp8GroupedGradients>();
}

}  // namespace estoc::detail

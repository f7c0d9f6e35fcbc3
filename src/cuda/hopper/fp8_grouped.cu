// FP8 kernels for groups and lists.
#include "cuda/hopper/instantiate.hpp"

namespace estoc::detail {

struct Fp8Grouped {
  static constexpr DType a = DType::e4m3;
  static constexpr DType b = DType::e4m3;
  static constexpr Scheduler grouped = Scheduler::grouped;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .passes = 2, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 128, .partials = 2, .scheduler = grouped},
      {.tile_m = 64, .tile_n = 64, .blocks_per_sm = 2, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 256, .passes = 2, .store_columns = 64, .scale_columns = 1, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 256, .passes = 2, .mixes_columns = true, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 128, .partials = 2, .scheduler = Scheduler::list},
  };
};

/// Gradients in e5m2, by weights or activations.
struct Fp8GroupedGradients {
  static constexpr DType a = DType::e5m2;
  static constexpr DType b = DType::e4m3;
  static constexpr HopperGemmConfig configs[] = {{.tile_m = 128,
                                                  .tile_n = 256,
                                                  .passes = 2,
                                                  .store_columns = 64,
                                                  .scale_columns = 1,
                                                  .scheduler = Scheduler::grouped}};
};

void add_hopper_fp8_grouped(Manifest& manifest) {
  add_table<Fp8Grouped>(manifest);
  add_table<Fp8GroupedGradients>(manifest);
}

}  // namespace estoc::detail

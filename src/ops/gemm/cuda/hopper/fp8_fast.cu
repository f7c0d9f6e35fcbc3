// FP8 kernels for `Math::fast`. Few rows are bound by memory, so the kernels that promote serve them as well.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

struct Fp8Fast : Types<DType::e4m3> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128, .stream_k = true, .fast = true},
      {.tile_m = 128, .tile_n = 224, .cluster_m = 2, .store_columns = 112, .fast = true},
      {.tile_m = 128, .tile_n = 192, .cluster_m = 2, .store_columns = 64, .fast = true},
      {.tile_m = 128, .tile_n = 144, .cluster_m = 2, .fast = true},
      {.tile_m = 128, .tile_n = 128, .cluster_m = 2, .fast = true},
      {.tile_m = 128, .tile_n = 64, .fast = true},
  };
};

std::span<const HopperInstance> hopper_fp8_fast() { return compile_tables<HopperRow, Fp8Fast>(); }

}  // namespace estoc::detail

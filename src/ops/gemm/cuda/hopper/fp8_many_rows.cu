// FP8 kernels whose CTA fills an SM.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

struct Fp8ManyRows : Types<DType::e4m3> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .mainloop = two_halves, .stream_k = true},
      {.tile_m = 128, .tile_n = 224, .mainloop = two_halves},
      {.tile_m = 192, .tile_n = 128},
      {.tile_m = 192, .tile_n = 96, .cluster_n = 2},
      {.tile_m = 128, .tile_n = 192},
      {.tile_m = 128, .tile_n = 160},
      {.tile_m = 128, .tile_n = 144},
      {.tile_m = 128, .tile_n = 128, .mainloop = double_buffered, .stream_k = true},
      {.tile_m = 128, .tile_n = 112, .mainloop = double_buffered},
      {.tile_m = 128, .tile_n = 96, .mainloop = double_buffered},
      {.tile_m = 128, .tile_n = 80, .mainloop = double_buffered},
      {.tile_m = 128, .tile_n = 64, .mainloop = double_buffered},
      {.tile_m = 64, .tile_n = 128, .mainloop = double_buffered},
      {.tile_m = 128, .tile_n = 256, .mainloop = two_halves, .gated_or_quantized = true},
  };
};

std::span<const HopperInstance> hopper_fp8_many_rows() { return compile_tables<HopperRow, Fp8ManyRows>(); }

}  // namespace estoc::detail

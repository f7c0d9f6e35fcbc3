// The kernels for bf16, each of which serves f16 too.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

struct SixteenBits : Types<DType::bf16> {
  static constexpr arch::Major mn = arch::Major::mn;
  static constexpr Scheduler grouped = Scheduler::grouped;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128, .stream_k = true},
      {.tile_m = 128, .tile_n = 256, .store_columns = 128},
      {.tile_m = 128, .tile_n = 224, .cluster_m = 2, .store_columns = 112},
      {.tile_m = 128, .tile_n = 192, .cluster_m = 2, .store_columns = 64},
      {.tile_m = 128, .tile_n = 160, .cluster_m = 2},
      {.tile_m = 128, .tile_n = 128, .cluster_m = 2},
      {.tile_m = 128, .tile_n = 128},
      {.tile_m = 128, .tile_n = 96, .cluster_m = 2},
      {.tile_m = 128, .tile_n = 96},
      {.tile_m = 128, .tile_n = 64, .cluster_m = 2},
      {.tile_m = 128, .tile_n = 64},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 2},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 4},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 2},
      {.tile_m = 64, .tile_n = 32, .swapped = true, .ctas_per_sm = 2},
      {.tile_m = 128, .tile_n = 32, .swapped = true, .ctas_per_sm = 2},
      // With swap-AB, the rows of D step by 16, which fills the SMs at sizes between the round ones.
      {.tile_m = 128, .tile_n = 160, .cluster_m = 2, .swapped = true},
      {.tile_m = 128, .tile_n = 240, .cluster_m = 2, .swapped = true, .store_columns = 80},
      // A row-major B, as a plain product has it, and a column-major A, as a weight's gradient has it.
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128, .b_major = mn},
      {.tile_m = 128, .tile_n = 64, .b_major = mn},
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128, .a_major = mn, .b_major = mn},
      {.tile_m = 128, .tile_n = 128, .a_major = mn, .b_major = mn},
      {.tile_m = 128, .tile_n = 128, .b_major = mn},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 2, .a_major = mn},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 2, .a_major = mn, .b_major = mn},
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128, .a_major = mn},
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .gated_or_quantized = true},
      {.tile_m = 128, .tile_n = 256, .store_columns = 128, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 128, .scheduler = grouped},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 2, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 256, .store_columns = 128, .b_major = mn, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 256, .store_columns = 128, .a_major = mn, .b_major = mn, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 256, .gated_or_quantized = true, .scheduler = grouped},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 2, .scheduler = grouped},
      {.tile_m = 128, .tile_n = 128, .scheduler = Scheduler::list},
      {.tile_m = 128, .tile_n = 128, .b_major = mn, .scheduler = Scheduler::list},
  };
};

std::span<const HopperInstance> hopper_bf16() { return compile_tables<HopperRow, SixteenBits>(); }

}  // namespace estoc::detail

// The kernels for bf16, each of which serves f16 too.
#include "ops/conv/cuda/hopper/table.hpp"

namespace estoc::detail {

/// A forward pass finds its weights K-major, and an input gradient finds the same ones MN-major.
template <arch::Major Weights>
struct ForwardTable : Types<DType::bf16> {
  static constexpr bool k_major = Weights == arch::Major::k;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128, .stream_k = true, .b_major = Weights},
      {.tile_m = 128, .tile_n = 192, .cluster_m = 2, .store_columns = 96, .b_major = Weights},
      // MN-major weights come in this width only as narrow boxes, so they are the operand to share.
      {.tile_m = 128, .tile_n = 160, .cluster_m = k_major ? 1 : 2, .cluster_n = k_major ? 2 : 1, .b_major = Weights},
      {.tile_m = 128, .tile_n = 128, .b_major = Weights},
      {.tile_m = 128, .tile_n = 64, .ctas_per_sm = 2, .b_major = Weights},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 2, .b_major = Weights},
      // With swap-AB the pixels come in 192s, which fill the SMs where 128s leave a wave half empty.
      {.tile_m = 128, .tile_n = 192, .cluster_m = 2, .swapped = true, .store_columns = 96, .a_major = Weights},
  };
};

struct WeightGradientTable : Types<DType::bf16> {
  static constexpr arch::Major mn = arch::Major::mn;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128,
       .tile_n = 256,
       .cluster_m = 2,
       .store_columns = 128,
       .stream_k = true,
       .a_major = mn,
       .b_major = mn},
      {.tile_m = 128, .tile_n = 192, .cluster_n = 2, .store_columns = 64, .a_major = mn, .b_major = mn},
      {.tile_m = 64, .tile_n = 192, .store_columns = 64, .a_major = mn, .b_major = mn, .slice_major = true},
      {.tile_m = 192, .tile_n = 192, .store_columns = 64, .a_major = mn, .b_major = mn, .slice_major = true},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 2, .a_major = mn, .b_major = mn, .slice_major = true},
  };
};

std::span<const HopperInstance> hopper_conv_16bit() {
  return compile_tables<HopperConvRow, ForwardTable<arch::Major::k>, ForwardTable<arch::Major::mn>,
                        WeightGradientTable>();
}

}  // namespace estoc::detail

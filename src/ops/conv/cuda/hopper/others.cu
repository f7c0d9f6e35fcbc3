// The kernels for tf32 and the 8-bit types. wgmma takes those only K-major, so none is for weight gradients.
#include "ops/conv/cuda/hopper/table.hpp"

namespace estoc::detail {

struct Tf32ConvTable : Types<DType::f32> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128},
      {.tile_m = 128, .tile_n = 128},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 2},
  };
};

template <DType Type>
struct ByteConvTable : Types<Type> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 128, .mainloop = is_fp8(Type) ? double_buffered : Fp8Mainloop::ping_pong}};
};

std::span<const HopperInstance> hopper_conv_others() {
  return compile_tables<HopperConvRow, Tf32ConvTable, ByteConvTable<DType::e4m3>, ByteConvTable<DType::s8>>();
}

}  // namespace estoc::detail

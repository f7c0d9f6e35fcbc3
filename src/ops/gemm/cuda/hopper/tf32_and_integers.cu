#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

template <DType Type>
struct CommonTable : Types<Type> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128},
      {.tile_m = 128, .tile_n = 128},
      {.tile_m = 64, .tile_n = 64, .ctas_per_sm = 2},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 2},
  };
};

/// The operand that is not K-major goes on wgmma's 64-row side, the only one that can come from registers.
struct TransposedTf32 : Types<DType::f32> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .swapped = true, .store_columns = 16, .a_major = arch::Major::mn},
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128, .a_major = arch::Major::mn},
      {.tile_m = 128, .tile_n = 64, .swapped = true, .ctas_per_sm = 2, .store_columns = 16, .a_major = arch::Major::mn},
  };
};

template <DType A, DType B>
struct UnsignedTable : Types<A, B> {
  static constexpr HopperGemmConfig configs[] = {{.tile_m = 128, .tile_n = 192}};
};

std::span<const HopperInstance> hopper_tf32_and_integers() {
  return compile_tables<HopperRow, CommonTable<DType::f32>, TransposedTf32, CommonTable<DType::s8>,
                        UnsignedTable<DType::u8, DType::s8>, UnsignedTable<DType::s8, DType::u8>,
                        UnsignedTable<DType::u8, DType::u8>>();
}

}  // namespace estoc::detail

#include "cuda/hopper/instantiate.hpp"

namespace estoc::detail {

template <DType Type>
struct CommonTable {
  static constexpr DType a = Type;
  static constexpr DType b = Type;
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 128},
      {.tile_m = 128, .tile_n = 128},
      {.tile_m = 64, .tile_n = 64, .blocks_per_sm = 2},
      {.tile_m = 64, .tile_n = 16, .swapped = true, .blocks_per_sm = 2},
  };
};

template <DType A, DType B>
struct UnsignedTable {
  static constexpr DType a = A;
  static constexpr DType b = B;
  static constexpr HopperGemmConfig configs[] = {{.tile_m = 128, .tile_n = 192}};
};

void add_hopper_tf32_and_integers(Manifest& manifest) {
  add_table<CommonTable<DType::f32>>(manifest);
  add_table<CommonTable<DType::s8>>(manifest);
  add_table<UnsignedTable<DType::u8, DType::s8>>(manifest);
  add_table<UnsignedTable<DType::s8, DType::u8>>(manifest);
  add_table<UnsignedTable<DType::u8, DType::u8>>(manifest);
}

}  // namespace estoc::detail

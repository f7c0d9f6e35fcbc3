// The kernels for 2:4-sparse weights. Tiles are weights by tokens.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

template <DType Type>
struct SparseWeights : Types<Type> {
  static constexpr HopperGemmConfig sparse(HopperGemmConfig config) {
    config.swapped = config.sparse = true;
    config.fast = is_fp8(Type);
    return config;
  }

  static constexpr HopperGemmConfig configs[] = {
      sparse({.tile_m = 64, .tile_n = 16, .ctas_per_sm = 2, .depth_bytes = 256}),
      sparse({.tile_m = 128, .tile_n = 64, .depth_bytes = 256}),
      sparse({.tile_m = 128, .tile_n = 128, .store_columns = 64, .depth_bytes = 128 * size_of(Type)}),
      sparse({.tile_m = 128, .tile_n = 256, .cluster_m = 2, .store_columns = 32}),
  };
};

/// Without fast math.
struct PromotedSparseWeights : Types<DType::e4m3> {
  static constexpr HopperGemmConfig configs[] = {
      {.tile_m = 64, .tile_n = 16, .swapped = true, .ctas_per_sm = 2, .depth_bytes = 256, .sparse = true},
      {.tile_m = 128, .tile_n = 128, .swapped = true, .store_columns = 64, .depth_bytes = 256, .sparse = true},
  };
};

std::span<const HopperInstance> hopper_sparse_bf16() { return compile_tables<HopperRow, SparseWeights<DType::bf16>>(); }

std::span<const HopperInstance> hopper_sparse_bytes() {
  return compile_tables<HopperRow, SparseWeights<DType::e4m3>, PromotedSparseWeights, SparseWeights<DType::s8>>();
}

}  // namespace estoc::detail

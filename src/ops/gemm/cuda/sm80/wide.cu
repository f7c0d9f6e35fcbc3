// Kernels for 16-bit and 32-bit types.
#include "ops/gemm/cuda/sm80/table.hpp"

namespace estoc::detail {

template <DType Type>
struct Sm80Halves : Types<Type> {
  static constexpr Sm80GemmConfig configs[] = {
      {.tile_n = 256},
      {.warps_n = 2, .ctas_per_sm = 2},
      {.warps_n = 2, .ctas_per_sm = 2, .b_major = arch::Major::mn},
      small_tiles(),
      scaled_tiles(),
  };
};

struct Sm80Floats : Types<DType::f32> {
  static constexpr Sm80GemmConfig configs[] = {
      {.warps_n = 2, .ctas_per_sm = 2, .a_major = arch::Major::mn, .b_major = arch::Major::mn},
      {.warps_n = 2, .ctas_per_sm = 2},
      small_tiles(),
      {.warps_n = 2, .ctas_per_sm = 2, .tf32 = true},
      small_tiles({.tf32 = true}),
  };
};

std::span<const Sm80Instance> sm80_wide() {
  return compile_tables<Sm80Row, Sm80Halves<DType::bf16>, Sm80Halves<DType::f16>, Sm80Floats>();
}

}  // namespace estoc::detail

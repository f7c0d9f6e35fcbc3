// FP8 kernels with e5m2 on either side, as gradients have it.
#include "cuda/hopper/instantiate.hpp"

namespace estoc::detail {

template <DType A, DType B>
struct Fp8Mixed {
  static constexpr DType a = A;
  static constexpr DType b = B;
  static constexpr HopperGemmConfig configs[] = {{.tile_m = 128, .tile_n = 128, .partials = 2}};
};

void add_hopper_fp8_mixed(Manifest& manifest) {
  add_table<Fp8Mixed<DType::e5m2, DType::e4m3>>(manifest);
  add_table<Fp8Mixed<DType::e4m3, DType::e5m2>>(manifest);
  add_table<Fp8Mixed<DType::e5m2, DType::e5m2>>(manifest);
}

}  // namespace estoc::detail

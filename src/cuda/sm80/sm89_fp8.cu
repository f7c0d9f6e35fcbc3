// The kernels that need an FP8 unit, whose PTX is for sm_89.
#include "cuda/sm80/instantiate.hpp"

namespace estoc::detail {

struct Sm89Fp8 : Types<DType::e4m3> {
  static constexpr Sm80GemmConfig configs[] = {scaled_tiles(), small_tiles(scaled_tiles())};
};

void add_sm89_fp8(Manifest& manifest) { add_sm80_table<Sm89Fp8>(manifest); }

}  // namespace estoc::detail

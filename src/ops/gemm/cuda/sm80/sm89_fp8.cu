// The kernels that need an FP8 unit, whose PTX is for sm_89.
#include "ops/gemm/cuda/sm80/table.hpp"

namespace estoc::detail {

struct Sm89Fp8 : Types<DType::e4m3> {
  static constexpr Sm80GemmConfig configs[] = {scaled_tiles(), small_tiles(scaled_tiles())};
};

std::span<const Sm80Instance> sm89_fp8() { return compile_tables<Sm80Row, Sm89Fp8>(); }

}  // namespace estoc::detail

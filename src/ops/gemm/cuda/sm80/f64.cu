// Apart from the other types, because Hopper has a wider instruction for it.
#include "ops/gemm/cuda/sm80/table.hpp"

namespace estoc::detail {

struct Sm80Doubles : Types<DType::f64> {
  static constexpr Sm80GemmConfig configs[] = {{.tile_n = 64, .warps_n = 2, .stages = 4, .ctas_per_sm = 2},
                                               small_tiles(),
                                               small_tiles({.b_major = arch::Major::mn})};
};

std::span<const Sm80Instance> sm80_f64() { return compile_tables<Sm80Row, Sm80Doubles>(); }

}  // namespace estoc::detail

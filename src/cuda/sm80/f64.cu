// Apart from the other types, because Hopper has a wider instruction for it.
#include "cuda/sm80/instantiate.hpp"

namespace estoc::detail {

struct Sm80Doubles : Types<DType::f64> {
  static constexpr Sm80GemmConfig configs[] = {{.tile_n = 64, .warps_n = 2, .stages = 4, .blocks_per_sm = 2},
                                               small_tiles()};
};

void add_sm80_f64(Manifest& manifest) { add_sm80_table<Sm80Doubles>(manifest); }

}  // namespace estoc::detail

// Kernels for 8-bit types.
#include "cuda/sm80/instantiate.hpp"

namespace estoc::detail {

template <DType A>
constexpr Sm80GemmConfig large_tiles = is_fp8(A) ? scaled_tiles(true)
                                                 : Sm80GemmConfig{.warps_n = 2, .blocks_per_sm = 2};

template <DType A>
struct Sm80Common : Types<A> {
  static constexpr Sm80GemmConfig configs[] = {large_tiles<A>, small_tiles(large_tiles<A>)};
};

template <DType A, DType B>
struct Sm80Rare : Types<A, B> {
  static constexpr Sm80GemmConfig configs[] = {large_tiles<A>};
};

template <DType Common, DType Rare>
void add_pairs(Manifest& manifest) {
  add_sm80_table<Sm80Common<Common>>(manifest);
  add_sm80_table<Sm80Rare<Rare, Common>>(manifest);
  add_sm80_table<Sm80Rare<Common, Rare>>(manifest);
  add_sm80_table<Sm80Rare<Rare, Rare>>(manifest);
}

void add_sm80_narrow(Manifest& manifest) {
  add_pairs<DType::e4m3, DType::e5m2>(manifest);
  add_pairs<DType::s8, DType::u8>(manifest);
}

}  // namespace estoc::detail

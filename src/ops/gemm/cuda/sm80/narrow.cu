// Kernels for 8-bit types.
#include "ops/gemm/cuda/sm80/table.hpp"

namespace estoc::detail {

template <DType A>
constexpr Sm80GemmConfig large_tiles = is_fp8(A) ? scaled_tiles(true) : Sm80GemmConfig{.warps_n = 2, .ctas_per_sm = 2};

template <DType A>
struct Sm80Common : Types<A> {
  static constexpr Sm80GemmConfig configs[] = {large_tiles<A>, small_tiles(large_tiles<A>)};
};

template <DType A, DType B>
struct Sm80Rare : Types<A, B> {
  static constexpr Sm80GemmConfig configs[] = {large_tiles<A>};
};

std::span<const Sm80Instance> sm80_narrow() {
  using enum DType;
  return compile_tables<Sm80Row, Sm80Common<e4m3>, Sm80Rare<e5m2, e4m3>, Sm80Rare<e4m3, e5m2>, Sm80Rare<e5m2, e5m2>,
                        Sm80Common<s8>, Sm80Rare<u8, s8>, Sm80Rare<s8, u8>, Sm80Rare<u8, u8>>();
}

}  // namespace estoc::detail

// The dense kernels that widen prepacked weights.
#include "ops/gemm/cuda/hopper/narrow_weights.hpp"

namespace estoc::detail {

template <int Bits, class Table = WideningTable<Bits, Scheduler::dense>>
struct NarrowWeights : Table {
  static constexpr HopperGemmConfig configs[] = {
      Table::few_tokens,
      Table::tokens(32),
      Table::tokens(64),
      Table::tokens(128),
      {.tile_n = 256, .cluster_m = 2, .swapped = true, .store_columns = 64, .code_bits = Bits},
  };
};

std::span<const HopperInstance> hopper_narrow_weights() {
  return compile_tables<HopperRow, NarrowWeights<4>, NarrowWeights<8>>();
}

}  // namespace estoc::detail

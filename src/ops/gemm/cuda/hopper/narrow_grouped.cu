// The grouped kernels that widen prepacked weights.
#include "ops/gemm/cuda/hopper/narrow_weights.hpp"

namespace estoc::detail {

/// A group's tiles are often narrow, and it takes a third warpgroup to hide the widening behind such short wgmmas.
template <int Bits, class Table = WideningTable<Bits, Scheduler::grouped>>
struct NarrowGrouped : Table {
  static constexpr HopperGemmConfig configs[] = {Table::few_tokens, Table::tokens(32), Table::tokens(160, 192)};
};

std::span<const HopperInstance> hopper_narrow_grouped() {
  return compile_tables<HopperRow, NarrowGrouped<4>, NarrowGrouped<8>>();
}

}  // namespace estoc::detail

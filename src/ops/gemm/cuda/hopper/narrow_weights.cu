// The kernels that widen prepacked weights, each of which serves bf16 and f16 activations. Tiles are weights by tokens.
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

template <int Bits>
struct NarrowWeights : Types<DType::bf16> {
  /// A K tile takes 128 bytes of each row of codes, since the memory is a tenth slower with less.
  static constexpr HopperGemmConfig few_tokens(Scheduler scheduler) {
    return {.tile_m = 64,
            .tile_n = 16,
            .swapped = true,
            .ctas_per_sm = 2,
            .depth_bytes = 2048 / Bits,
            .scheduler = scheduler,
            .code_bits = Bits,
            .k_warpgroups = 2};
  }
  static constexpr HopperGemmConfig tokens(int count, Scheduler scheduler) {
    return {.tile_n = count,
            .swapped = true,
            .ctas_per_sm = count <= 32 ? 2 : 1,
            .store_columns = min(count, scheduler == Scheduler::grouped ? 32 : 64),
            .depth_bytes = 256,
            .scheduler = scheduler,
            .code_bits = Bits};
  }

  static constexpr HopperGemmConfig configs[] = {
      few_tokens(Scheduler::dense),
      tokens(32, Scheduler::dense),
      tokens(64, Scheduler::dense),
      tokens(128, Scheduler::dense),
      {.tile_n = 256, .cluster_m = 2, .swapped = true, .store_columns = 64, .code_bits = Bits},
      few_tokens(Scheduler::grouped),
      tokens(32, Scheduler::grouped),
      tokens(128, Scheduler::grouped),
      {.tile_n = 256, .swapped = true, .store_columns = 32, .scheduler = Scheduler::grouped, .code_bits = Bits},
  };
};

std::span<const HopperInstance> hopper_narrow_weights() {
  return compile_tables<HopperRow, NarrowWeights<4>, NarrowWeights<8>>();
}

}  // namespace estoc::detail

// What the tables of the kernels that widen prepacked weights share. Each kernel serves bf16 and f16 activations, and
// its tiles are weights by tokens.
#pragma once

#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

template <int Bits, Scheduler Tiles>
struct WideningTable : Types<DType::bf16> {
  /// A K tile takes 128 bytes of each row of codes, since the memory is a tenth slower with less.
  static constexpr HopperGemmConfig few_tokens{.tile_m = 64,
                                               .tile_n = 16,
                                               .swapped = true,
                                               .ctas_per_sm = 2,
                                               .depth_bytes = 2048 / Bits,
                                               .scheduler = Tiles,
                                               .code_bits = Bits,
                                               .k_warpgroups = 2};

  static constexpr HopperGemmConfig tokens(int count, int weights = 128) {
    return {.tile_m = weights,
            .tile_n = count,
            .swapped = true,
            .ctas_per_sm = count <= 32 ? 2 : 1,
            .store_columns = min(count, Tiles == Scheduler::grouped ? 32 : 64),
            .depth_bytes = 256,
            .scheduler = Tiles,
            .code_bits = Bits};
  }
};

}  // namespace estoc::detail

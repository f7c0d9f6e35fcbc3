#include <estoc/kernel/gemm/strided/kernel.hpp>

#include "ops/gemm/cuda/tables.hpp"

namespace estoc::detail {

struct StridedTable {
  using enum DType;
  // Type; the tile's M, N and K; a warp's M and N; stages; CTAs on an SM.
  static constexpr StridedGemmConfig configs[] = {
      {f32, 128, 64, 32, 64, 32, 2, 3},       {f32, 64, 64, 32, 32, 32, 3, 3},
      {f32, 32, 32, 32, 32, 16, 3, 7},        {f32, 128, 16, 32, 32, 16, 3, 3},
      {f32, 64, 64, 32, 32, 32, 3, 3, true},  {f32, 32, 32, 32, 16, 16, 3, 6, true},
      {f32, 128, 16, 32, 32, 16, 3, 3, true}, {f64, 64, 64, 16, 32, 32, 3, 3},
      {f64, 64, 32, 32, 16, 16, 3, 2},        {f64, 32, 32, 32, 16, 16, 3, 3},
      {f64, 128, 16, 16, 32, 16, 3, 3},       {bf16, 128, 128, 32, 64, 32, 4, 2},
      {bf16, 64, 64, 32, 32, 32, 4, 4},       {bf16, 32, 32, 64, 16, 16, 3, 6},
      {bf16, 128, 16, 32, 32, 16, 4, 4},
  };
};

template <class Table, std::size_t Index>
struct StridedRow {
  static constexpr StridedGemmConfig config = Table::configs[Index];

  static StridedInstance instance() {
    return {config, strided_gemm<StridedGemmShared<StridedRow>>, sizeof(StridedGemmShared<StridedRow>)};
  }
};

std::span<const StridedInstance> strided_gemms() { return compile_tables<StridedRow, StridedTable>(); }

}  // namespace estoc::detail

#include <estoc/kernel/gemm/direct/kernel.hpp>

#include "ops/gemm/cuda/tables.hpp"

namespace estoc::detail {

template <DType Type>
struct DirectTable {
  static constexpr int words = Type == DType::f64 ? 2 : 1;  // Of an accumulator.
  static constexpr DirectGemmConfig configs[] = {
      {.type = Type, .unroll = 8 / words, .ctas_per_sm = 5},
      {.type = Type, .rows = 4, .unroll = 4, .ctas_per_sm = 5 - words},
      {.type = Type, .rows = 4, .columns = 4, .unroll = 4 / words, .ctas_per_sm = 2},
  };
};

template <class Table, std::size_t Index>
struct DirectRow {
  static constexpr DirectGemmConfig config = Table::configs[Index];

  static DirectInstance instance() {
    return {config, direct_gemm<DirectRow>, sizeof(typename DirectPatch<DirectRow>::Shared)};
  }
};

std::span<const DirectInstance> direct_gemms() {
  using enum DType;
  return compile_tables<DirectRow, DirectTable<f32>, DirectTable<f64>, DirectTable<bf16>, DirectTable<f16>,
                        DirectTable<s8>>();
}

}  // namespace estoc::detail

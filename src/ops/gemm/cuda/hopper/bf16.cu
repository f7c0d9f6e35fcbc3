#include "ops/gemm/cuda/hopper/table.hpp"
#include "ops/gemm/cuda/hopper/wide_configs.hpp"

namespace estoc::detail {

std::span<const HopperInstance> hopper_bf16() { return compile_tables<HopperRow, WideTable<DType::bf16>>(); }

}  // namespace estoc::detail

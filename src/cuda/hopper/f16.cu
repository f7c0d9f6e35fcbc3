#include "cuda/hopper/instantiate.hpp"
#include "cuda/hopper/wide_configs.hpp"

namespace estoc::detail {

void add_hopper_f16(Manifest& manifest) { add_table<WideTable<DType::f16>>(manifest); }

}  // namespace estoc::detail

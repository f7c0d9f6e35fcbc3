#include "manifest.hpp"

namespace estoc::detail {

void add_cpu_kernels(Manifest& /*manifest*/) {}

}  // namespace estoc::detail

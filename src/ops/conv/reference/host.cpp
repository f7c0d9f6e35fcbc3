#include "core/manifest.hpp"
#include "cpu/definition.hpp"
#include "ops/conv/reference/definition.hpp"

namespace estoc::detail {

void add_cpu_reference_conv(Manifest& manifest) { manifest.add<HostDefinition<ConvDefinition>>(); }

}  // namespace estoc::detail

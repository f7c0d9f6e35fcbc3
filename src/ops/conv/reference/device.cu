#include "core/manifest.hpp"
#include "cuda/definition.hpp"
#include "ops/conv/reference/definition.hpp"

namespace estoc::detail {

void add_gpu_reference_conv(Manifest& manifest) { manifest.add<DeviceDefinition<ConvDefinition>>(); }

}  // namespace estoc::detail

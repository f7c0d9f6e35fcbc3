#include "core/manifest.hpp"
#include "cuda/definition.hpp"
#include "ops/attention/reference/definition.hpp"

namespace estoc::detail {

void add_gpu_reference_attention(Manifest& manifest) {
  manifest.add<DeviceDefinition<AttentionDefinition>>();
  manifest.add<DeviceDefinition<AttentionBackwardDefinition>>();
  manifest.add<DeviceDefinition<MergeDefinition>>();
}

}  // namespace estoc::detail

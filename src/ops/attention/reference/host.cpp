#include "core/manifest.hpp"
#include "cpu/definition.hpp"
#include "ops/attention/reference/definition.hpp"

namespace estoc::detail {

void add_cpu_reference_attention(Manifest& manifest) {
  manifest.add<HostDefinition<AttentionDefinition>>();
  manifest.add<HostDefinition<AttentionBackwardDefinition>>();
  manifest.add<HostDefinition<MergeDefinition>>();
}

}  // namespace estoc::detail

#include "checkpoint/configured_block.hpp"

#include "checkpoint/formats.hpp"
#include "core/message.hpp"

namespace estoc::detail {

std::optional<ScaleBlock> configured_block(const Config& config, const Dims& weight, const Dims& scales) {
  std::optional<ScaleBlock> first;
  std::optional<ScaleBlock> found;
  std::string chosen;
  const auto consider = [&](const Config& setting, const ScaleBlock& block) {
    first = first.value_or(block);
    if (scale_grid(weight, block) != without_modelopt_axes(scales)) return;
    if (found && clipped(*found, weight) != clipped(block, weight)) {
      fail("the scales fit both ", chosen, " and ", setting.path(), ", which differ; state the block");
    }
    found = block;
    chosen = setting.path();
  };
  if (const Config size = config.at("weight_block_size"); size.present()) consider(size, block_in(size, weight));
  for (const Config& group : config.at("config_groups").members()) {
    const Config scheme = group.at("weights");
    if (scheme.at("type").word() == "float" && scheme.at("num_bits").word("8") == "8") {
      consider(group, scheme_block(scheme, weight));
    }
  }
  return found ? found : first;
}

}  // namespace estoc::detail

#include "checkpoint/packed_names.hpp"

#include <string_view>
#include <utility>

namespace estoc::detail {

std::optional<PackedName> packed_name(const std::string& name) {
  constexpr std::pair<std::string_view, std::string_view> forms[] = {
      {"qweight", "scales"}, {"weight_packed", "weight_scale"}, {"blocks", "scales"}, {"weight", "weight_scale"}};
  for (const auto& [member, scales] : forms) {
    if (!name.ends_with(member)) continue;
    const std::string layer = name.substr(0, name.size() - member.size());
    if (layer.empty() || layer.ends_with('.') || (member == "blocks" && layer.ends_with('_'))) {
      return PackedName{layer, std::string(member), layer + std::string(scales)};
    }
  }
  return std::nullopt;
}

std::vector<std::string> packed_spellings(const std::string& name) {
  const std::optional<PackedName> own = packed_name(name);
  const std::string layer = own && own->member == "weight" ? own->layer : name + ".";
  return {layer + "qweight", layer + "weight_packed", layer + "weight", name + "_blocks", name + ".blocks"};
}

std::vector<std::string> names_in_layer(const std::vector<std::string>& names, const std::string& layer) {
  std::vector<std::string> own;
  for (const std::string& name : names) {
    if (!name.starts_with(layer)) continue;
    // A quantiser is a submodule, but its tensors may change the weight.
    const std::size_t dot = name.find('.', layer.size());
    if (dot == std::string::npos || name.find("quant", layer.size()) < dot) own.push_back(name);
  }
  return own;
}

}  // namespace estoc::detail

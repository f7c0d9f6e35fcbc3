#include "files/quantization_config.hpp"

#include <filesystem>

#include "files/safetensors.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

detail::Setting setting_of(const std::string& key, const nlohmann::json& value, int depth) {
  detail::Setting setting{key};
  if (value.is_primitive()) {
    setting.text = value.is_string() ? value.get<std::string>() : value.dump();
  } else if (depth < detail::Setting::max_depth) {
    for (const auto& member : value.items()) {
      if (!member.value().is_null()) setting.members.push_back(setting_of(member.key(), member.value(), depth + 1));
    }
  }
  return setting;
}

}  // namespace

ConfigFile read_config(const std::string& path) {
  const nlohmann::json config = read_json(path, "the config");
  if (!config.is_object()) fail("{} holds a JSON {}, but a config must be an object", path, config.type_name());
  return {path, setting_of("", config, 0)};
}

std::optional<ConfigFile> config_beside(const std::string& checkpoint) {
  for (const std::string name : {"config.json", "quantize_config.json", "quant_config.json", "hf_quant_config.json"}) {
    const std::filesystem::path path = std::filesystem::path(checkpoint).replace_filename(name);
    std::error_code unused;
    if (!std::filesystem::exists(path, unused)) continue;
    ConfigFile file = read_config(path);
    if (name != "config.json" || detail::Config::is_in(file.root)) return file;
  }
  return std::nullopt;
}

}  // namespace estoc::cli

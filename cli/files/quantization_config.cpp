#include "files/quantization_config.hpp"

#include <filesystem>

#include "files/safetensors.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// Python writes Infinity and NaN bare, as in the configs of Mamba's family, though JSON has no such words.
std::string with_nonfinite_numbers_quoted(std::string_view json) {
  std::string quoted;
  bool in_string = false;
  while (!json.empty()) {
    std::size_t length = in_string && json.size() > 1 && json.front() == '\\' ? 2 : 1;
    in_string = in_string != (json.front() == '"');
    const char* quote = "";
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (in_string || !json.starts_with(word)) continue;
      length = word.size();
      quote = "\"";
    }
    quoted.append(quote).append(json.substr(0, length)).append(quote);
    json.remove_prefix(length);
  }
  return quoted;
}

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
  const InputFile file(path);
  const std::string contents = as_utf8(file.read_text(0, file.size(), "the config"), path);
  const nlohmann::json config = parse_json(with_nonfinite_numbers_quoted(contents), path);
  if (!config.is_object()) fail("{} holds a JSON {}, but a config must be an object", path, config.type_name());
  return {path, setting_of("", config, 0)};
}

std::optional<ConfigFile> config_beside(const std::string& checkpoint) {
  for (const std::string_view name : detail::config_file_names) {
    const std::filesystem::path path = std::filesystem::path(checkpoint).replace_filename(name);
    std::error_code unused;
    if (!std::filesystem::exists(path, unused)) continue;
    ConfigFile file = read_config(path);
    if (detail::Config::is_in(name, file.root)) return file;
  }
  return std::nullopt;
}

}  // namespace estoc::cli

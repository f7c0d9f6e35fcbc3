// The settings by which a checkpoint's quantised weights are read.
#pragma once

#include <optional>
#include <string>

#include "checkpoint/config.hpp"

namespace estoc::cli {

struct ConfigFile {
  std::string path;
  detail::Setting root;
};

/// Any JSON object.
ConfigFile read_config(const std::string& path);

/// config.json in the folder of `checkpoint`, if it has a `quantization_config`, or else the file that AutoGPTQ,
/// AutoAWQ or ModelOpt writes there.
std::optional<ConfigFile> config_beside(const std::string& checkpoint);

}  // namespace estoc::cli

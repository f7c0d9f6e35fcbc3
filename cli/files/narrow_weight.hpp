// A checkpoint's integer or FP4 weight, by the readers of src/checkpoint.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "files/owned_input.hpp"
#include "files/quantization_config.hpp"
#include "files/safetensors.hpp"

namespace estoc::cli {

/// Gives the file that holds a tensor.
using TensorHolder = std::function<const SafetensorsFile&(const std::string& name)>;

/// `names` are those of one layer's tensors, and `subject` names its weight in messages.
OwnedInput read_narrow_weight(const std::string& subject, const std::vector<std::string>& names,
                              const TensorHolder& holder, const std::optional<ConfigFile>& config);

void note_unused(const std::vector<std::string>& names, const std::string& weight);

}  // namespace estoc::cli

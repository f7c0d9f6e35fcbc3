#pragma once

#include <string>

#include "files/tensor.hpp"

namespace estoc::cli {

/// Reads one tensor and, if it is FP8, the scales named as it is with `_scale_inv` or `_scale` added. The name may be
/// empty if the file holds only one tensor besides scales.
StoredTensor read_safetensors(const std::string& path, const std::string& name);

}  // namespace estoc::cli

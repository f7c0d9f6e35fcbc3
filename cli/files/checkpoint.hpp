// A weight and its scales, from a checkpoint of one .safetensors file or of several with an index.
#pragma once

#include <string>

#include "files/tensor.hpp"

namespace estoc::cli {

/// Whether this is a folder, or is named as a .safetensors file or an index is.
bool is_checkpoint(const std::string& path);

/// `path` is a .safetensors file, an index of such files, or a folder that holds either. A shard's scales may lie in
/// any file of the index beside it. The name may be empty if there is only one tensor besides scales.
StoredTensor read_checkpoint(const std::string& path, const std::string& name);

}  // namespace estoc::cli

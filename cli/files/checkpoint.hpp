// A weight and its scales, from a checkpoint of one .safetensors file or of several with an index.
#pragma once

#include <string>

#include "files/owned_input.hpp"

namespace estoc::cli {

/// What a file holds for one operand.
struct StoredTensor {
  OwnedInput operand;              // An integer or FP4 weight is complete. Any other has only its values and its files.
  std::optional<Tensor> scales{};  // Those of FP8, as stored.
  std::string scales_name{};
  std::optional<Block> block{};  // Theirs, if the config states it.
};

/// Whether this is a folder, or is named as a .safetensors file or an index is.
bool is_checkpoint(const std::string& path);

/// `path` is a .safetensors file, an index of such files, or a folder that holds either. A shard's scales may lie in
/// any file of the index beside it. The name may be empty if there is only one tensor besides scales. A quantised
/// weight is read by the file `config` or, if that is empty, by the config beside the checkpoint. FP8 needs the config
/// only for its block.
StoredTensor read_checkpoint(const std::string& path, const std::string& name, const std::string& config,
                             bool block_is_stated);

}  // namespace estoc::cli

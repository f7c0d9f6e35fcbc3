// The names under which checkpoints store the codes of integer and FP4 weights.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace estoc::detail {

struct PackedName {
  std::string layer;   ///< What the names of all its tensors start with: "up." or "experts.down_proj_".
  std::string member;  ///< "qweight", "weight_packed", "blocks" or "weight".
  std::string scales;  ///< The whole name that its scales should have.
};

/// Nothing, if no format stores codes under such a name.
std::optional<PackedName> packed_name(const std::string& name);

/// The names that the codes may have, if `name` is a layer or the weight that it had before it was quantised.
std::vector<std::string> packed_spellings(const std::string& name);

/// Those of `names` that are the layer's own, and not a submodule's.
std::vector<std::string> names_in_layer(const std::vector<std::string>& names, const std::string& layer);

}  // namespace estoc::detail

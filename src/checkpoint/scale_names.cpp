#include "checkpoint/scale_names.hpp"

#include <algorithm>
#include <cctype>

#include "core/message.hpp"

namespace estoc::detail {
namespace {

/// "model.up.weight" is the member "weight" of the layer "model.up.".
struct Path {
  std::string layer;
  std::string member;
};

Path path_of(std::string_view name) {
  const std::size_t start = name.rfind('.') + 1;
  return {std::string(name.substr(0, start)), std::string(name.substr(start))};
}

/// Undoes the flattening of a tensor subclass: quanto's "weight._data" and torchao's "_weight_qdata" are "weight".
Path weight_path(std::string_view stored) {
  constexpr std::string_view quanto = "._data";
  constexpr std::string_view torchao = "_qdata";
  if (stored.ends_with(quanto)) stored.remove_suffix(quanto.size());
  Path path = path_of(stored);
  if (path.member.starts_with('_') && path.member.ends_with(torchao)) {
    path.member = path.member.substr(0, path.member.size() - torchao.size()).erase(0, 1);
  }
  return path;
}

/// The names that producers give to the scales of a weight, but for the plain "scale".
std::vector<std::string> scale_names(const Path& weight) {
  const auto& [layer, member] = weight;
  return {
      layer + member + "_scale_inv",     // DeepSeek and transformers
      layer + member + "_scale",         // compressed-tensors, ModelOpt, FBGEMM and ComfyUI
      layer + member + "_weight_scale",  // ModelOpt's stacked experts
      layer + "scale_" + member,         // ComfyUI's first format
      layer + member + "._scale",        // quanto
      layer + "_" + member + "_scale",   // torchao
  };
}

/// DeepSeek's inference format says only "scale". Beside a weight that is not quantised, that is an ordinary parameter.
std::vector<std::string> quantized_scale_names(const Path& weight) {
  std::vector<std::string> names = scale_names(weight);
  if (weight.member == "weight") names.push_back(weight.layer + "scale");
  return names;
}

bool may_change_values(std::string_view member) {
  std::string lowered(member);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::any_of(std::initializer_list<std::string_view>{"scal", "zero", "zp", "offset", "shift", "amax",
                                                                     "absmax", "g_idx", "scb"},
                             [&](std::string_view word) { return lowered.find(word) != std::string::npos; });
}

/// A submodule's tensors are not the layer's, unless that submodule is the weight itself or one of its quantisers.
bool is_own_member(std::string_view member, const Path& weight) {
  const std::string_view first = member.substr(0, member.find('.'));
  return first == member || first == weight.member || first.find("quant") != std::string_view::npos;
}

/// No list of words holds every producer's name for scales: "weight_sf" and "weight_exponent" have none of ours.
bool is_named_after_weight(std::string_view member, const Path& weight) {
  return weight.member == "weight" && (member.starts_with("weight_") || member.starts_with("weight."));
}

}  // namespace

bool is_unused(std::string_view name) {
  const std::string member = path_of(name).member;
  // Stacked experts and torchao put the weight's name before these.
  for (const char* ending : {"input_scale", "input_scale_ub", "input_zero_point", "output_scale", "output_zero_point",
                             "activation_scale", "act_quant_scale", "input_amax", "input_global_scale"}) {
    if (("_" + member).ends_with(std::string("_") + ending)) return true;
  }
  for (const char* whole : {"scale_input", "q_scale", "k_scale", "v_scale", "kv_scale", "prob_scale", "k_zero_point",
                            "v_zero_point", "comfy_quant", "scaled_fp8"}) {
    if (member == whole) return true;
  }
  return name.ends_with("input_quantizer._amax");
}

TensorNames::TensorNames(const std::vector<std::string>& names) : names_(names.begin(), names.end()) {
  for (const std::string& name : names_) {
    for (std::string& scales : quantized_scale_names(weight_path(name))) {
      if (names_.contains(scales)) scales_.insert(std::move(scales));
    }
  }
}

std::optional<std::string> TensorNames::stored_name(const std::string& weight) const {
  const auto [layer, member] = path_of(weight);
  const std::string quanto = weight + "._data";
  const std::string torchao = layer + "_" + member + "_qdata";
  for (const std::string& name : {weight, quanto, torchao}) {
    if (names_.contains(name)) return name;
  }
  return std::nullopt;
}

/// A layer may hold several weights, as stacked experts do. "down_proj_zeros" then concerns "down_proj" alone.
bool TensorNames::belongs_to_another(const std::string& name, const std::string& weight) const {
  for (std::size_t end = name.size(); end > 0 && (end = name.find_last_of("_.", end - 1)) != std::string::npos;) {
    const std::string start = name.substr(0, end);
    if (start == weight) return false;
    if (names_.contains(start) && !may_change_values(path_of(start).member)) return true;
  }
  return is_scale(name);
}

WeightCompanions TensorNames::companions(const std::string& stored, DType type) const {
  const Path weight = weight_path(stored);
  const bool quantized = is_fp8(type) || is_integer(type);
  std::vector<std::string> known = quantized ? quantized_scale_names(weight) : scale_names(weight);
  std::erase_if(known, [&](const std::string& name) { return !names_.contains(name); });

  WeightCompanions found;
  if (!quantized) {
    // Some producers have already applied such scales and some have not, so only ones are safe.
    for (const std::string& name : known) {
      found.neutral.push_back(
          {name, 1, message(stored, " is ", type, " beside ", name, ", but a weight that has scales must be FP8")});
    }
    return found;
  }
  if (known.size() > 1) fail(stored, " has scales in both ", known[0], " and ", known[1], ", but it must have one set");
  if (!known.empty()) found.scales = known.front();
  if (found.scales && !is_fp8(type)) {
    fail<Error::Kind::type>(stored, " is ", type, " and has scales in ", *found.scales,
                            ", but a weight that has scales must be FP8");
  }

  const bool lacks_scales = is_fp8(type) && !found.scales && names_.contains(stored);
  for (auto next = names_.lower_bound(weight.layer); next != names_.end() && next->starts_with(weight.layer); ++next) {
    const std::string& name = *next;
    const std::string member = name.substr(weight.layer.size());
    if (name == stored || name == found.scales || !is_own_member(member, weight)) continue;
    if (belongs_to_another(name, weight.layer + weight.member)) continue;
    if (is_unused(name)) {
      found.unused.push_back(name);
    } else if (member == weight.member + "_zero_point" || member == "_" + weight.member + "_zero_point") {
      found.neutral.push_back(
          {name, 0, message(name, " is not all zeros, but estoc applies no zero point to ", stored)});
    } else if (may_change_values(member) || (lacks_scales && is_named_after_weight(member, weight))) {
      fail(name, " may be a scale or a zero point of ", stored,
           ", but estoc does not know that name; if it multiplies ", "the weight, fold it into ",
           found.scales.value_or(weight.layer + weight.member + "_scale"), ", and otherwise remove it");
    }
  }
  return found;
}

}  // namespace estoc::detail

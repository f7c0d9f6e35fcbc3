#include "checkpoint/weight.hpp"

#include <algorithm>

#include "checkpoint/formats.hpp"
#include "checkpoint/packed_names.hpp"
#include "checkpoint/scale_names.hpp"
#include "core/message.hpp"

namespace estoc::detail {
namespace {

/// The tensor that holds the weight's codes, if it has a name that a format gives it or is the only one that could.
std::optional<std::string> codes_among(const std::vector<std::string>& names) {
  std::vector<std::string> found;
  std::ranges::copy_if(names, std::back_inserter(found), [](const std::string& name) { return !!packed_name(name); });
  if (found.size() > 1) fail(found[0], " and ", found[1], " are both weights, but the tensors must be those of one");
  if (found.empty()) {
    // quanto, torchao and stacked experts have other names for FP8 values, which their scales are named after.
    const TensorNames known(names);
    std::ranges::copy_if(names, std::back_inserter(found), [&](const std::string& name) {
      return !known.is_scale(name) && !is_unused(name) && !name.ends_with("bias") && !name.ends_with("zero_point");
    });
  }
  return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
}

/// The files that AutoGPTQ, AutoAWQ and ModelOpt write beside a checkpoint do not state it. Empty for no config.
std::string method_of(const Config& config) {
  const Config stated = config.at("quant_method");
  if (!stated.present()) {
    if (config.members().empty()) return "";
    if (config.at({"quant_algo", "quantization"}).present()) return "modelopt";
    if (config.at("w_bit").present()) return "awq";
    if (config.at("desc_act").present()) return "gptq";
    stated.refuse("it must name the checkpoint's format");
  }
  return stated.one_of(
      {"gptq", "awq", "compressed-tensors", "mxfp4", "modelopt", "fp8", "mxfp8", "fbgemm_fp8", "quanto", "torchao"});
}

/// Without a config, only the tensors of FP8 and FP4 say all that there is to know. Gives nothing for FP8.
std::optional<CheckpointWeight> read_unconfigured(Layer& layer, const std::string& member, DType type) {
  if (!is_integer(type)) return std::nullopt;
  if (member == "blocks") return read_gpt_oss(layer);
  if (member == "weight" && layer.has("weight_scale_2")) return read_modelopt_nvfp4(layer, Config(nullptr));
  if (member == "weight_packed" && type == DType::u8) {
    const DType scales = layer.header("weight_scale", {DType::e4m3, DType::e8m0, DType::u8}).type;
    return read_packed_fp4(layer, scales == DType::e4m3 || layer.has("weight_global_scale"));
  }
  const bool has_scales = member == "weight" && layer.has("weight_scale");
  fail(layer.name(member), " is ", type, has_scales ? " and has scales in " + layer.name("weight_scale") : "",
       ", but there is no quantization config to say how to read it");
}

/// Gives nothing for FP8.
std::optional<CheckpointWeight> read_modelopt(Layer& layer, const Config& config, bool bytes) {
  const Config settings = config.at("quantization").present() ? config.at("quantization") : config;
  const std::string algorithm = settings.at("quant_algo")
                                    .one_of({"mixed_precision", "nvfp4", "w4a16_nvfp4", "fp8",
                                             "fp8_per_channel_per_token", "fp8_pb_wo", "mxfp8"});
  if (algorithm == "mixed_precision" ? !bytes : !algorithm.ends_with("nvfp4")) return std::nullopt;
  return read_modelopt_nvfp4(layer, settings);
}

}  // namespace

CheckpointWeight read_weight(TensorSource& source, const std::vector<std::string>& names, const Config& config) {
  const std::string method = method_of(config);
  const std::optional<std::string> codes = codes_among(names);
  const std::optional<PackedName> packed = codes ? packed_name(*codes) : std::nullopt;
  // Without any codes, the format's reader says which tensor is missing.
  const DType type = codes ? source.header(*codes).type : DType::u8;
  Layer layer(source, names, packed ? packed->layer : "");

  std::optional<CheckpointWeight> weight;
  if (method == "gptq") weight = read_gptq(layer, config);
  if (method == "awq") weight = read_awq(layer, config);
  if (method == "compressed-tensors") weight = read_compressed_tensors(layer, config);
  if (method == "mxfp4") weight = read_gpt_oss(layer);
  if (method == "modelopt") weight = read_modelopt(layer, config, type == DType::u8);
  if (method.empty() && packed) weight = read_unconfigured(layer, packed->member, type);
  if (!weight) {
    if (!codes) fail("weight is missing, and no other tensor is known to hold a weight's values");
    // FP8 has its own rules for names, which see the whole of each.
    std::vector<std::string> others = names;
    std::erase_if(others,
                  [&](const std::string& name) { return name == layer.name("bias") || name == *codes + "_bias"; });
    layer = Layer(source, others, "");
    weight = read_fp8(layer, *codes, config);
  }
  weight->unused = layer.finish();
  if (!config.at("transform_config").members().empty()) {
    weight->warnings.emplace_back("config.transform_config is not applied: the weight is read as it is stored");
  }
  return std::move(*weight);
}

}  // namespace estoc::detail

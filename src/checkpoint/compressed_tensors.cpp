// compressed-tensors describes its layers by schemes, one in each of `config_groups`.
#include <algorithm>
#include <iomanip>

#include <estoc/numeric/arithmetic.hpp>

#include "checkpoint/formats.hpp"
#include "core/message.hpp"

namespace estoc::detail {
namespace {

/// Signed zero points, shaped like the scales. Those of packed weights are packed too, down the rows.
HostArray signed_zeros(Layer& layer, const CheckpointWeight& weight) {
  const std::string member = "weight_zero_point";
  const Dims& shape = weight.scales.shape;
  const Types types{DType::s8, DType::s32};
  if (!weight.codes) layer.header(member, {DType::s8});
  if (layer.header(member, types).type == DType::s8) {
    const Dims stored = layer.header("weight_scale", any_scale_type).shape;
    HostArray zeros = layer.read(member, types, stored, layer.name("weight_scale"));
    zeros.shape = shape;
    return zeros;
  }
  const int bits = size_in_bits(weight.type);
  const Dims words = with_matrix(shape, ceil_div(rows_of(shape) * bits, 32), columns_of(shape));
  HostArray zeros = unpacked_down(layer.read(member, types, words, described(weight)), bits, rows_of(shape));
  for (std::uint8_t& zero : zeros.bytes) zero = static_cast<std::uint8_t>(zero - (1 << (bits - 1)));
  zeros.type = DType::s8;
  return zeros;
}

/// The scales, zero points and groups of signed integers.
void read_integer_parts(Layer& layer, const Config& scheme, CheckpointWeight& weight) {
  layer.header("weight_scale", wide_scale_types);
  read_scales(layer, "weight_scale", scheme_block(scheme, weight.shape), weight);
  if (!scheme.at("symmetric").flag(true)) {
    weight.zeros = signed_zeros(layer, weight);
  } else if (layer.has("weight_zero_point")) {
    require_zeros(signed_zeros(layer, weight), layer.name("weight_zero_point"), scheme.path() + " is symmetric");
  }
  const std::string order = scheme.at("actorder").word();
  const bool scattered = order == "group" || order == "dynamic" || order == "true";
  if (weight.block[0] == 1 && (scattered || layer.has("weight_g_idx"))) {
    read_group_index(layer, "weight_g_idx", columns_of(weight.scales.shape), weight);
  }
}

/// A row's last word may be partly filled, so K is stored apart.
Dims unpacked_shape(Layer& layer, const Dims& words, int bits) {
  const HostArray stated =
      layer.read("weight_shape", {DType::s64, DType::s32}, {words.size()}, layer.name("weight_packed"));
  const auto most = static_cast<double>(columns_of(words)) * 32 / bits;
  Dims shape = words;
  for (int axis = 0; axis < words.size(); ++axis) {
    const double extent = stated.number(axis);
    const bool fits = axis + 1 < words.size() ? extent == static_cast<double>(words[axis])
                                              : extent >= 0 && extent <= most && extent > most - 32.0 / bits;
    if (!fits) {
      fail(layer.name("weight_shape"), "[", axis, "] is ", std::setprecision(15), extent, ", but ",
           layer.name("weight_packed"), " is ", words, ", in words of ", 32 / bits, " codes");
    }
    shape[axis] = static_cast<std::int64_t>(extent);
  }
  return shape;
}

CheckpointWeight read_packed_integers(Layer& layer, const Config& scheme) {
  const int bits = scheme.at("num_bits").one_of({"8", "4"}) == "4" ? 4 : 8;
  const Dims words = layer.matrices("weight_packed", {DType::s32}, bits == 4 ? "N, K / 8" : "N, K / 4").shape;
  CheckpointWeight weight{.type = bits == 4 ? DType::s4 : DType::s8, .shape = unpacked_shape(layer, words, bits)};
  weight.codes = leading_bytes(layer.read("weight_packed", {DType::s32}), ceil_div(columns_of(weight.shape) * bits, 8));
  // Each is stored plus half of its range, so flipping its top bit gives its two's complement.
  for (std::uint8_t& byte : weight.codes->bytes) byte ^= bits == 4 ? 0x88 : 0x80;
  if (bits == 8) weight.codes->type = DType::s8;
  read_integer_parts(layer, scheme, weight);
  return weight;
}

CheckpointWeight read_unpacked(Layer& layer, const Config& scheme, bool integers) {
  const auto [type, shape] = layer.matrices("weight", {integers ? DType::s8 : DType::e4m3}, "N, K");
  CheckpointWeight weight{.type = type, .shape = shape, .stored_codes = layer.name("weight")};
  if (integers) {
    read_integer_parts(layer, scheme, weight);
    return weight;
  }
  scheme.at("num_bits").one_of({"8"});
  read_scales(layer, "weight_scale", scheme_block(scheme, shape), weight);
  if (layer.has("weight_zero_point")) require_no_zero_point(layer, "weight_zero_point");
  return weight;
}

CheckpointWeight read_scheme(Layer& layer, const Config& group, const Config& config) {
  const Config stated = group.at("format").present() ? group.at("format") : config.at("format");
  // Where the format is one that leaves it open, the layer's names tell whether it is packed.
  const std::string format =
      stated.one_of({"mixed-precision", "pack-quantized", "int-quantized", "float-quantized", "naive-quantized",
                     "mxfp8-quantized", "mxfp4-pack-quantized", "nvfp4-pack-quantized"});
  const Config scheme = group.at("weights");
  const bool integers = scheme.at("type").one_of({"int", "float"}) == "int";
  const bool packed = format == "mixed-precision" ? layer.has("weight_packed") : format.ends_with("pack-quantized");
  if (format.ends_with("fp4-pack-quantized") || (packed && !integers)) {
    scheme.at("num_bits").one_of({"4"});
    const Config size = scheme.at("group_size");
    const std::string implied = format.starts_with("mxfp4") ? "32" : "16";
    const bool names_it = format.starts_with("mxfp4") || format.starts_with("nvfp4");
    return read_packed_fp4(layer, (names_it ? size.one_of({implied}) : size.one_of({"16", "32"})) == "16");
  }
  return packed ? read_packed_integers(layer, scheme) : read_unpacked(layer, scheme, integers);
}

bool same_reading(const CheckpointWeight& one, const CheckpointWeight& other) {
  return one.type == other.type && clipped(one.block, one.shape) == clipped(other.block, other.shape);
}

}  // namespace

/// A scheme's `targets` name classes of modules, which tensors do not show. So the scheme is the one that they fit.
CheckpointWeight read_compressed_tensors(Layer& layer, const Config& config) {
  std::vector<Config> groups = config.at("config_groups").members();
  std::erase_if(groups, [](const Config& group) { return !group.at("weights").present(); });
  if (groups.empty()) config.at("config_groups").refuse("it must have a group with settings for weights");
  if (groups.size() == 1) return read_scheme(layer, groups.front(), config);

  const Layer unread = layer;
  std::optional<CheckpointWeight> found;
  std::string chosen;
  std::string refusals;
  for (const Config& group : groups) {
    Layer trial = unread;
    std::optional<CheckpointWeight> weight;
    try {
      weight = read_scheme(trial, group, config);
      weight->unused = trial.finish();
    } catch (const Error& refusal) {
      refusals += message("; for ", group.path(), ", ", refusal.what());
      continue;
    }
    if (found && !same_reading(*found, *weight)) {
      fail("the layer fits both ", chosen, " and ", group.path(), ", which differ; leave only its own in the config");
    }
    found = std::move(weight);
    chosen = group.path();
    layer = trial;
  }
  if (!found) fail("the layer fits none of the config's groups", refusals);
  return std::move(*found);
}

}  // namespace estoc::detail

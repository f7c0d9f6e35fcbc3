#include "checkpoint/formats.hpp"

#include <algorithm>
#include <iomanip>

#include "core/message.hpp"

namespace estoc::detail {

std::int64_t group_size(const Config& setting, std::int64_t depth) {
  const std::int64_t size = setting.integer();
  if (size == -1) return std::max<std::int64_t>(depth, 1);
  if (size < 1 || size > INT32_MAX) setting.refuse("it must be from 1 to 2^31 - 1, or -1 for all of K");
  return size;
}

ScaleBlock block_in(const Config& setting, const Dims& weight) {
  const std::vector<Config> sides = setting.members();
  if (sides.size() != 2) setting.refuse("it must be a list of two whole numbers");
  return {group_size(sides[0], rows_of(weight)), group_size(sides[1], columns_of(weight))};
}

ScaleBlock scheme_block(const Config& scheme, const Dims& shape) {
  const std::int64_t rows = std::max<std::int64_t>(rows_of(shape), 1);
  const std::int64_t depth = std::max<std::int64_t>(columns_of(shape), 1);
  const Config size = scheme.at("group_size");
  std::string strategy = size.present() ? "group" : "tensor";
  if (scheme.at("strategy").present()) {
    strategy = scheme.at("strategy").one_of({"tensor", "channel", "group", "tensor_group", "block"});
  }
  if (strategy == "tensor") return {rows, depth};
  if (strategy == "channel") return {1, depth};
  if (strategy == "block") return block_in(scheme.at("block_structure"), shape);
  return {1, group_size(size, depth)};
}

ScaleBlock clipped(const ScaleBlock& block, const Dims& weight) {
  return {std::min(block[0], rows_of(weight)), std::min(block[1], columns_of(weight))};
}

std::string described(const CheckpointWeight& weight) {
  return message("a ", weight.shape, " weight in ", weight.block[0], "x", weight.block[1], " blocks");
}

void read_scales(Layer& layer, const std::string& member, const std::optional<ScaleBlock>& stated,
                 CheckpointWeight& weight) {
  HostArray scales = layer.read(member, any_scale_type);
  const auto layout = scale_layout(weight.shape, {layer.name(member), scales.shape, scales.type}, stated);
  weight.block = stated.value_or(usual_weight_block);
  const Dims needed = scale_grid(weight.shape, weight.block);
  if (!layout || (stated && layout->block != weight.block && layout->shape != needed)) {
    fail(layer.name(member), " is ", scales.shape, ", but ", described(weight), " needs ", needed);
  }
  if (scales.type == DType::u8) scales.type = DType::e8m0;
  if (scales.type == DType::f64 || scales.type == DType::e5m2) scales = widened_to_f32(scales);
  scales.shape = layout->shape;
  weight.scales = std::move(scales);
  weight.block = layout->block;
}

void read_group_index(Layer& layer, const std::string& member, std::int64_t groups, CheckpointWeight& weight) {
  const std::int64_t depth = columns_of(weight.shape);
  const Types types{DType::s32, DType::s64};
  const bool for_each_expert = weight.shape.size() == 3 && layer.header(member, types).shape.size() == 2;
  const Dims shape = for_each_expert ? Dims{weight.shape[0], depth} : Dims{depth};
  const HostArray stored = layer.read(member, types, shape, described(weight));
  HostArray index(DType::s32, shape);
  bool scattered = false;
  for (std::int64_t position = 0; position < stored.size(); ++position) {
    const double number = stored.number(position);
    if (number < 0 || number >= static_cast<double>(groups)) {
      fail(layer.name(member), stored.place(position), " is ", std::setprecision(15), number,
           ", but it must be a group from 0 to ", groups - 1);
    }
    const auto group = static_cast<std::int32_t>(number);
    index.elements<std::int32_t>()[position] = group;
    scattered = scattered || group != position % depth / weight.block[1];
  }
  if (scattered) weight.group_index = std::move(index);
}

void require_zeros(const HostArray& array, const std::string& name, const std::string& rule) {
  for (std::int64_t position = 0; position < array.size(); ++position) {
    if (array.number(position) != 0) fail(name, array.place(position), " is ", array.number(position), ", but ", rule);
  }
}

void require_no_zero_point(Layer& layer, const std::string& member) {
  const Types types{DType::e4m3, DType::e5m2, DType::s8, DType::u8, DType::s32, DType::f16, DType::bf16, DType::f32};
  require_zeros(layer.read(member, types), layer.name(member), "an FP8 weight takes no zero point");
}

}  // namespace estoc::detail

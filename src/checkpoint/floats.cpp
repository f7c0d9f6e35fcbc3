// FP8 and FP4 checkpoints, whose codes are already stored as a `Scaled` holds them.
#include <algorithm>
#include <cmath>

#include "checkpoint/formats.hpp"
#include "checkpoint/scale_names.hpp"
#include "core/message.hpp"

namespace estoc::detail {
namespace {

constexpr std::int64_t mxfp4_group = 32;
constexpr std::int64_t nvfp4_group = 16;

/// `bytes` is the shape of the codes with two in each byte. Scales may be held as bytes too.
CheckpointWeight fp4_weight(Layer& layer, const std::string& codes, const Dims& bytes, const std::string& scales,
                            bool nvfp4) {
  const DType scale_type = nvfp4 ? DType::e4m3 : DType::e8m0;
  CheckpointWeight weight{.type = DType::e2m1,
                          .shape = with_matrix(bytes, rows_of(bytes), 2 * columns_of(bytes)),
                          .block = {1, nvfp4 ? nvfp4_group : mxfp4_group},
                          .stored_codes = layer.name(codes)};
  weight.scales =
      layer.read(scales, {scale_type, DType::u8}, scale_grid(weight.shape, weight.block), described(weight));
  weight.scales.type = scale_type;
  return weight;
}

HostArray read_tensor_scale(Layer& layer, const std::string& member, const Dims& weight) {
  HostArray factors = widened_to_f32(layer.read(member, {DType::f32, DType::f16, DType::bf16, DType::f64}));
  const Dims found = factors.shape;
  const std::int64_t rows = rows_of(weight);
  const bool experts = weight.size() == 3;
  const Dims for_matrices = with_matrix(weight, 1, 1);
  const Dims for_rows = with_matrix(weight, rows, 1);
  if (factors.size() == 1) {
    factors.shape = {};
  } else if (experts && (found == Dims{weight[0]} || found == Dims{weight[0], 1} || found == for_matrices)) {
    factors.shape = for_matrices;
  } else if (found == (experts ? Dims{weight[0], rows} : Dims{rows}) || found == for_rows) {
    factors.shape = for_rows;
  } else {
    fail(layer.name(member), " is ", found, ", but it must be one value, or one for each matrix or row of ", weight);
  }
  return factors;
}

}  // namespace

CheckpointWeight read_gpt_oss(Layer& layer) {
  const Dims stored = layer.matrices("blocks", {DType::u8}, "N, K / 32, 16", 3).shape;
  if (columns_of(stored) != mxfp4_group / 2) {
    fail(layer.name("blocks"), " is ", stored, ", but its last axis must hold the 16 bytes of a block");
  }
  Dims bytes;
  for (int axis = 0; axis < stored.size() - 2; ++axis) bytes.push_back(stored[axis]);
  bytes.push_back(rows_of(stored) * columns_of(stored));
  return fp4_weight(layer, "blocks", bytes, "scales", false);
}

CheckpointWeight read_modelopt_nvfp4(Layer& layer, const Config& config) {
  config.at("group_size").one_of({"16"});
  const Dims bytes = layer.matrices("weight", {DType::u8}, "N, K / 2").shape;
  CheckpointWeight weight = fp4_weight(layer, "weight", bytes, "weight_scale", true);
  weight.tensor_scale = read_tensor_scale(layer, "weight_scale_2", weight.shape);
  return weight;
}

CheckpointWeight read_packed_fp4(Layer& layer, bool nvfp4) {
  const Dims bytes = layer.matrices("weight_packed", {DType::u8}, "N, K / 2").shape;
  CheckpointWeight weight = fp4_weight(layer, "weight_packed", bytes, "weight_scale", nvfp4);
  if (!nvfp4) return weight;
  // This one divides the weight, where ModelOpt's multiplies it.
  HostArray factors = read_tensor_scale(layer, "weight_global_scale", weight.shape);
  for (std::int64_t position = 0; position < factors.size(); ++position) {
    float& factor = factors.elements<float>()[position];
    if (!std::isfinite(factor) || !std::isfinite(1 / factor)) {
      fail(layer.name("weight_global_scale"), factors.place(position), " is ", factor,
           ", but it divides the weight, so it and its reciprocal must be finite");
    }
    factor = 1 / factor;
  }
  weight.tensor_scale = std::move(factors);
  return weight;
}

CheckpointWeight read_fp8(Layer& layer, const std::string& stored, const Config& config) {
  const auto [type, shape] = layer.matrices(stored, {DType::e4m3, DType::e5m2}, "N, K");
  const WeightCompanions companions = TensorNames(layer.names()).companions(stored, type);
  if (!companions.scales) fail(stored, " has no scales, such as ", stored, "_scale or ", stored, "_scale_inv");
  for (const NeutralTensor& zeros : companions.neutral) require_no_zero_point(layer, zeros.name);
  CheckpointWeight weight{.type = type, .shape = shape, .stored_codes = stored};
  const Config block = config.at("weight_block_size");
  read_scales(layer, *companions.scales, block.present() ? std::optional(block_in(block, shape)) : std::nullopt,
              weight);
  return weight;
}

}  // namespace estoc::detail

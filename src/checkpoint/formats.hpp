// A reader for each family of checkpoints, and the steps that they share. docs/checkpoints.md describes the formats.
#pragma once

#include "checkpoint/layer.hpp"

namespace estoc::detail {

CheckpointWeight read_gptq(Layer& layer, const Config& config);
CheckpointWeight read_awq(Layer& layer, const Config& config);
CheckpointWeight read_compressed_tensors(Layer& layer, const Config& config);
CheckpointWeight read_gpt_oss(Layer& layer);
CheckpointWeight read_modelopt_nvfp4(Layer& layer, const Config& config);
/// compressed-tensors' `weight_packed` in bytes.
CheckpointWeight read_packed_fp4(Layer& layer, bool nvfp4);
/// `stored` is the values' whole name, and the layer has no prefix. The config may state the block.
CheckpointWeight read_fp8(Layer& layer, const std::string& stored, const Config& config);

inline constexpr Types wide_scale_types{DType::f16, DType::bf16, DType::f32};
inline constexpr Types any_scale_type{DType::f32,  DType::f16,  DType::bf16, DType::f64,
                                      DType::e4m3, DType::e5m2, DType::e8m0, DType::u8};

/// A positive size, or -1 for all of K.
std::int64_t group_size(const Config& setting, std::int64_t depth);

/// Two such sizes, for the rows and the columns of a weight.
ScaleBlock block_in(const Config& setting, const Dims& weight);

/// The block that the `weights` of a scheme of compressed-tensors give. Without a strategy, the group size implies one.
ScaleBlock scheme_block(const Config& scheme, const Dims& shape);

/// Blocks that reach past the weight's edge cover the same elements, whatever their size.
ScaleBlock clipped(const ScaleBlock& block, const Dims& weight);

/// "a 64x256 weight in 1x128 blocks".
std::string described(const CheckpointWeight& weight);

/// Sets the weight's scales and block, by the rules of `scale_layout`. They must fit a block that is stated.
void read_scales(Layer& layer, const std::string& member, const std::optional<ScaleBlock>& stated,
                 CheckpointWeight& weight);

/// Sets the weight's `group_index`, unless each k is in group k / g as usual.
void read_group_index(Layer& layer, const std::string& member, std::int64_t groups, CheckpointWeight& weight);

/// Refuses the first element that is not 0, with "name[3] is 2, but " and the rule.
void require_zeros(const HostArray& array, const std::string& name, const std::string& rule);

/// Some producers store zero points beside FP8 values. They must all be 0.
void require_no_zero_point(Layer& layer, const std::string& member);

}  // namespace estoc::detail

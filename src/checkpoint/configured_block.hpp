// The block that a checkpoint's config states for an FP8 weight. Scales of one shape can fit several blocks.
#pragma once

#include "checkpoint/config.hpp"
#include "checkpoint/scale_shapes.hpp"

namespace estoc::detail {

/// `weight_block_size`, or the block of a scheme of compressed-tensors: the one whose grid `scales` is, or else the
/// first, so that no other block is guessed. Throws if two schemes fit that would read the weight differently.
std::optional<ScaleBlock> configured_block(const Config& config, const Dims& weight, const Dims& scales);

}  // namespace estoc::detail

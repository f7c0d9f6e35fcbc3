// What the host and the kernel for one token agree on. A launch is one of the layer's two products.
#pragma once

#include <estoc/numeric/fast_divisor.hpp>
#include <estoc/tile/launch.hpp>

#include "ops/moe/problem.hpp"

namespace estoc::detail {

/// The weights that have a kernel. 4-bit codes are prepacked, and the others are as they were stored.
enum class TokenWeights : std::uint8_t { wide, e4m3, int4, mxfp4, nvfp4 };

/// A unit of work is a block of 16 rows of one slot's expert, and each of its `parts` along K is one warp's. A CTA has
/// some units that follow one another: in the first product those of a slot come together, and in the second those of a
/// block, which the CTA adds up.
struct TokenParams {
  static constexpr int rows = 16;
  static constexpr int most_warps = 18;  // Which leaves each thread 96 registers.
  static constexpr int step_bytes = 64;  // Of each row, that a warp loads at once.
  static constexpr int most_inputs = 1 << 15;

  Slots slots;
  ScaledMatrix weight;  // [E, N, K]
  Matrix bias;
  Matrix input;   // The token or, for the second product, an f32 row for each slot, of `input_pitch`.
  Matrix output;  // Those rows, or y.
  Matrix routing_weights;
  int features = 0;  // Of the output.
  int depth = 0;
  int group_shift = 0;  // A group along K is 2 to this power deep.
  int units = 0;
  int units_per_cta = 0;
  FastDivisor<std::uint32_t> inner_units;  // The blocks or, in the second product, the slots.
  FastDivisor<std::uint32_t> parts;
  int steps_per_part = 0;
  FastDivisor<std::uint32_t> block_rows;  // That share a scale.
  bool is_second = false;
  bool quantizes = false;
  bool interleaved = false;
  Activation activation = Activation::none;

  [[nodiscard]] ESTOC_HOST_DEVICE int input_pitch() const { return round_up(depth, output_block); }
  [[nodiscard]] ESTOC_HOST_DEVICE int inputs() const {
    return (is_second ? static_cast<int>(slots.k) : 1) * input_pitch();
  }
};

/// `type` is the token's. `shape` needs no shared memory.
void launch_token_product(const TokenParams& params, DType type, TokenWeights weights, Launch shape);

}  // namespace estoc::detail

#pragma once

#include <cstdint>

#include <estoc/config.hpp>

namespace estoc {

/// Applied to each element of a product last. `gelu` is the exact form, with erf. NaN passes through all of them.
///
/// Those from `swiglu` on are gated, and halve the width. Column j of D comes from a gate g, which is column j of the
/// product, and from u, which is column N / 2 + j. If they are interleaved, those are columns 2 j and 2 j + 1.
enum class Activation : std::uint8_t {
  none,
  relu,
  gelu,
  gelu_tanh,
  silu,
  swiglu,          ///< silu(g) * u.
  geglu,           ///< gelu(g) * u.
  geglu_tanh,      ///< gelu_tanh(g) * u.
  clamped_swiglu,  ///< gpt-oss's: g * sigmoid(1.702 g) * (u + 1), with g at most 7 and u from -7 to 7.
};

ESTOC_HOST_DEVICE constexpr bool is_gated(Activation activation) { return activation >= Activation::swiglu; }

}  // namespace estoc

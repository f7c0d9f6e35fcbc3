#pragma once

#include <cstdint>

namespace estoc {

/// Applied to each element of a product last. `gelu` is the exact form, with erf. NaN passes through all of them.
/// `swiglu` halves the width: column j of D is `silu(column j) * column (N / 2 + j)`.
enum class Activation : std::uint8_t { none, relu, gelu, gelu_tanh, silu, swiglu };

}  // namespace estoc

#pragma once

#include <array>
#include <cmath>
#include <iomanip>
#include <string_view>

#include <estoc/activation.hpp>

#include "core/message.hpp"

namespace estoc::detail {

inline const char* name_of_activation(Activation activation) {
  constexpr std::array names{"none",   "relu",  "gelu",       "gelu_tanh",     "silu",
                             "swiglu", "geglu", "geglu_tanh", "clamped_swiglu"};
  return names.at(static_cast<std::size_t>(activation));
}

inline void require_gate_if_interleaved(std::string_view call, Activation activation, bool interleaved) {
  if (!interleaved || is_gated(activation)) return;
  fail(call, ": interleaved is set and activation is ", name_of_activation(activation),
       ", but only a gated one takes it");
}

inline void require_integer_epilogue(std::string_view call, double alpha, double beta, Activation activation) {
  for (const auto& [name, value] : {std::pair{"alpha", alpha}, std::pair{"beta", beta}}) {
    if (value >= INT32_MIN && value <= INT32_MAX && value == std::trunc(value)) continue;
    fail(call, ": ", name, " is ", std::setprecision(15), value,
         ", but with integer operands it must be a whole number that fits in s32");
  }
  if (activation > Activation::relu) {
    fail(call, ": activation is ", name_of_activation(activation),
         ", but with integer operands it must be none or relu");
  }
}

}  // namespace estoc::detail

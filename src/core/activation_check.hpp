#pragma once

#include <array>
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

}  // namespace estoc::detail

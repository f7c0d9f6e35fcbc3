// Where the parts of a prepacked weight lie in its one buffer, as text. Python only keeps that text, and PyTorch's
// tracers carry it as a constant, so neither knows anything of the layout.
#pragma once

#include <string>
#include <string_view>

#include "arrays.hpp"

namespace estoc::python {

struct PrepackedParts {
  Scaled parts;
  detail::Packing packing;
};

std::string prepacked_layout(Operand prepacked, const View& memory);

/// An exported program may bring a layout from elsewhere, so this refuses one of another release or kind of device, and
/// one that reaches outside `memory`.
PrepackedParts prepacked_parts(std::string_view layout, const View& memory, const Subject& subject);

}  // namespace estoc::python

#pragma once

#include <span>

#include "core/arguments.hpp"

namespace estoc::detail {

struct ListedArgument {
  Argument argument;
  bool written = false;
};

/// Fails if an output overlaps an argument of another item. For slices and blocks of one array, however many, the time
/// is close to linear.
void require_outputs_apart(std::span<const ListedArgument> arguments);

}  // namespace estoc::detail

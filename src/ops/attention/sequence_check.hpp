// The checks of the arguments that say where each sequence's tokens lie.
#pragma once

#include <vector>

#include <estoc/attention.hpp>
#include <estoc/detail/sequences.hpp>

#include "core/arguments.hpp"

namespace estoc::detail {

// Each adds the options that it takes to `inputs` and, on the CPU, refuses a number in them that is out of range.
Sequences checked_queries(const Argument& q, const AttentionOptions& options, std::vector<Argument>& inputs);
Sequences checked_keys(const Argument& k, std::int64_t count, const AttentionOptions& options,
                       std::vector<Argument>& inputs);

}  // namespace estoc::detail

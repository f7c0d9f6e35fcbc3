// The checks of a `Groups`, for every call that takes one.
#pragma once

#include <cstdint>
#include <string_view>

#include <estoc/detail/grouping.hpp>
#include <estoc/groups.hpp>

#include "core/arguments.hpp"

namespace estoc::detail {

/// The numbers, under the name that the caller knows them by: "ends", "counts" and so on.
Argument numbers_of(std::string_view call, const Groups& groups);

/// Checks all but the numbers themselves. `rows` is the operand whose rows the groups divide or, with `k_ends`, D.
/// `group_ids` may name groups below `id_limit`.
Grouping checked_grouping(const Groups& groups, const Argument& rows, std::int64_t id_limit);

void require_rank(const Argument& argument, const Groups& groups, int rank);

/// Three axes, with a matrix for each of `count` groups.
void require_one_per_group(const Argument& argument, const Groups& groups, std::int64_t count);

/// Reads the numbers, which must be in the CPU's memory. `extent` is that of the axis that they divide, and an end
/// short of it must be a multiple of `alignment`.
void require_valid_numbers(std::string_view call, const Grouping& grouping, std::int64_t extent, int alignment = 1);

}  // namespace estoc::detail
